//! CEL conditions: checked when a resource is compiled, and bounded when they run.

mod error;
mod inspect;
mod omitted;
mod patterns;
mod reads;
mod strings;
mod syntax;
mod time;
mod tool_names;
mod variables;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Deadline, Env, IdedExpr, RuntimeOptions};
use serde_json::Value;

pub use error::ExpressionError;
pub use omitted::Omitted;
pub use reads::ArgumentReads;
pub use variables::{ARGUMENTS, BODY, CALLER, Declared, TOOL};

/// The CEL parser's limit on the nesting of an expression.
const MAX_NESTING: u16 = 24;
/// The stack size of the thread that parses CEL. The parser recurses once for each operator in a chain, whatever its
/// limit on nesting. Unused stack costs nothing.
const PARSER_STACK_BYTES: usize = 64 << 20;
/// The most loop iterations that one evaluation of a CEL condition may take.
const MAX_ITERATIONS: u64 = 10_000;
/// The time that all CEL conditions of one decision share. Iterations alone do not bound the work, since each may scan
/// a long value.
const MAX_EVALUATION_TIME: Duration = Duration::from_millis(100);

/// The bytes of a backend's response that earn a condition on it another [`MAX_EVALUATION_TIME`]. Such a condition
/// may look at every item.
const ANSWER_BYTES_PER_TIME: usize = 64 << 10;
/// The largest backend response whose conditions keep the limit on iterations. Such a response is judged on a serving
/// thread, and has too few items to need more.
const SMALL_ANSWER_BYTES: usize = 16 << 10;

/// The default CEL environment, which limits iterations.
static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| environment(MAX_ITERATIONS));
/// The CEL environment for conditions on large backend responses, which does not limit iterations.
static ENVIRONMENT_FOR_ANSWERS: LazyLock<Arc<Env>> = LazyLock::new(|| environment(u64::MAX));

/// Builds a CEL environment with the standard library, our own functions and a limit on iterations.
fn environment(max_iterations: u64) -> Arc<Env> {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(max_iterations));
    strings::add_functions(&mut environment);
    time::add_functions(&mut environment);
    tool_names::add_functions(&mut environment);
    Arc::new(environment)
}

/// The error when a CEL condition yields neither true nor false.
/// It says no more, since the cause may quote a claim or an argument.
#[derive(Debug, PartialEq)]
pub struct Undecided;

/// A CEL evaluation budget: the time that all conditions of one decision share, and the iterations that each may take.
pub struct Allotment {
    deadline: Instant,
    environment: &'static Arc<Env>,
}

impl Allotment {
    #[allow(clippy::new_without_default, reason = "it reads the clock")]
    pub fn new() -> Self {
        Self { deadline: Instant::now() + MAX_EVALUATION_TIME, environment: &ENVIRONMENT }
    }

    /// Creates the budget for a condition on a backend's response, with more time for a larger response.
    pub fn for_answer(bytes: usize) -> Self {
        let parts = u32::try_from(bytes / ANSWER_BYTES_PER_TIME).unwrap_or(u32::MAX);
        let environment = if bytes > SMALL_ANSWER_BYTES { &ENVIRONMENT_FOR_ANSWERS } else { &ENVIRONMENT };
        Self { deadline: Instant::now() + MAX_EVALUATION_TIME + MAX_EVALUATION_TIME * parts, environment }
    }
}

/// A parsed and checked CEL expression that is to yield true or false.
pub struct Condition {
    expression: IdedExpr,
    pub arguments: ArgumentReads,
}

impl Condition {
    /// Parses and checks a CEL condition that may use these variables, on a thread with a large stack.
    pub fn compile(source: &str, variables: &[Declared]) -> Result<Self, ExpressionError> {
        std::thread::scope(|scope| {
            let parser = std::thread::Builder::new()
                .stack_size(PARSER_STACK_BYTES)
                .spawn_scoped(scope, || Self::parse(source, variables));
            parser
                .ok()
                .and_then(|parser| parser.join().ok())
                .unwrap_or(Err(ExpressionError::TooCostly("it cannot be parsed")))
        })
    }

    /// Parses and checks a CEL condition, and rewrites its regular expressions, tool names, times and string functions.
    fn parse(source: &str, variables: &[Declared]) -> Result<Self, ExpressionError> {
        let mut expression = ENVIRONMENT.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| {
            let first = errors.errors.into_iter().next();
            match first {
                // The parser has no type for this error, and words it as a dump of its own state.
                Some(error) if error.msg.contains("Recursion limit of") => {
                    ExpressionError::TooCostly("it is nested too deeply")
                }
                Some(error) => ExpressionError::Syntax(error.pos.1, error.msg),
                None => ExpressionError::NotCondition,
            }
        })?;
        patterns::correct(&mut expression);
        inspect::check(&expression, &ENVIRONMENT, variables)?;
        let arguments = ArgumentReads::of(&mut expression);
        tool_names::fold(&mut expression)?;
        time::correct(&mut expression)?;
        strings::bound_results(&mut expression)?;
        Ok(Self { expression, arguments })
    }

    /// Whether the condition refers to this variable.
    pub fn uses(&self, variable: &Declared) -> bool {
        self.expression.references().has_variable(variable.0)
    }

    /// Evaluates the condition with these variables, within the budget of time and iterations.
    pub fn evaluate(&self, variables: &[(Declared, &Variable)], time: &Allotment) -> Result<bool, Undecided> {
        let left = time.deadline.checked_duration_since(Instant::now()).ok_or(Undecided)?;
        let bound = VariableBindings(variables);
        let deadline = Deadline::after(left);
        let mut context = Context::with_env(time.environment.clone());
        context.set_variable_resolver(&bound);
        context.set_interrupt(&deadline);
        let guarded = variables.iter().find_map(|(_, variable)| variable.omitted.as_ref()).map(|omitted| {
            let mut expression = self.expression.clone();
            omitted.guard(&mut expression);
            expression
        });
        match context.resolve(guarded.as_ref().unwrap_or(&self.expression)) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            _ => Err(Undecided),
        }
    }
}

/// The value of a CEL variable: JSON in the evaluator's own form, converted once for any number of evaluations.
pub struct Variable {
    value: Option<Box<dyn Val>>,
    omitted: Option<Box<Omitted>>,
}

impl Variable {
    /// Creates the value of the CEL variable `caller`, noting the claims that the caller's token says it has left out.
    pub fn of_caller(json: &Value, omitted: &Omitted) -> Self {
        Self { omitted: (!omitted.claims.is_empty()).then(|| Box::new(omitted.clone())), ..json.into() }
    }
}

impl From<&Value> for Variable {
    fn from(json: &Value) -> Self {
        Self { value: json_to_cel(json).try_into().ok(), omitted: None }
    }
}

/// Converts JSON to a CEL value. Integers are signed wherever they fit, as CEL's literals are.
fn json_to_cel(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.as_str().into(),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .or_else(|| number.as_u64().map(cel::Value::UInt))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN))),
        Value::Array(items) => items.iter().map(json_to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.clone(), json_to_cel(field))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// The variables of one evaluation, in which the CEL evaluator looks up values by name.
struct VariableBindings<'a>(&'a [(Declared<'a>, &'a Variable)]);

impl VariableResolver for VariableBindings<'_> {
    fn resolve<'b>(&'b self, name: &str) -> Option<CowVal<'b, 'b>> {
        let (_, variable) = self.0.iter().find(|((declared, _), _)| *declared == name)?;
        Some(CowVal::Borrowed(variable.value.as_deref()?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(source: &str, arguments: &Value) -> Result<bool, Undecided> {
        Condition::compile(source, &[ARGUMENTS]).unwrap().evaluate(&[(ARGUMENTS, &arguments.into())], &Allotment::new())
    }

    #[test]
    fn json_behaves_as_its_reader_expects() {
        let arguments =
            json!({"n": 3, "price": 2.5, "tags": ["a", "b"], "user": {"mail": "a@example.com"}, "none": null});
        for source in [
            "arguments.n + 1 == 4 && arguments.n > 2.5 && arguments.price < 3",
            "'a' in arguments.tags && arguments.tags.all(tag, tag.size() == 1) && arguments.tags.filter(t, t == 'a').size() == 1",
            "arguments.user.mail.matches('@example[.]com$') && arguments['user'].mail.startsWith('a')",
            "!has(arguments.other) && arguments.none == null && type(arguments.n) == int",
            "arguments.?other.orValue(1) == 1",
            &format!("1{} == 16", "+1".repeat(15)),
        ] {
            assert_eq!(evaluate(source, &arguments), Ok(true), "{source}");
        }
    }

    #[test]
    fn the_string_functions_of_kubernetes_work() {
        let arguments = json!({"repo": " Acme/Payroll ", "many": "a,".repeat(9_999), "more": "a,".repeat(10_000)});
        for source in [
            "arguments.repo.trim().lowerAscii().split('/')[1] == 'payroll' && 'a'.upperAscii() == 'A'",
            "arguments.repo.replace('/', '--').replace(' ', '') == 'Acme--Payroll'",
            "arguments.repo.split('e').join('E').substring(1, 5) == 'AcmE' && arguments.repo.charAt(1) == 'A'",
            "arguments.repo.indexOf('l') == 11 && arguments.repo.lastIndexOf('l', 13) == 12",
            "'%s: %d'.format(['n', 3]) == 'n: 3' && strings.quote('a') == '\"a\"' && 'ab'.reverse() == 'ba'",
            "arguments.many.split(',').size() == 10000 && arguments.more.split(',', 2).size() == 2",
        ] {
            assert_eq!(evaluate(source, &arguments), Ok(true), "{source}");
        }
        for source in [
            "arguments.more.split(',').size() > 0",
            "arguments.more.split('', -1).size() > 0",
            "'%s'.format([[1e308]]) != ''",
        ] {
            assert_eq!(evaluate(source, &arguments), Err(Undecided), "{source}");
        }
    }

    #[test]
    fn an_error_a_non_boolean_or_too_much_work_is_no_answer() {
        let arguments = json!({"n": 0, "many": vec![1; 200]});
        for source in [
            "arguments.missing == 1",
            "1 / arguments.n > 0",
            "arguments.n",
            "arguments.many.all(a, arguments.many.all(b, a == b))",
        ] {
            assert_eq!(evaluate(source, &arguments), Err(Undecided), "{source}");
        }
    }

    #[test]
    fn mistakes_and_costly_forms_are_refused_when_compiled() {
        let doubling = "[body+body+body].all(a, [a+a+a+a+a+a].all(b, size(b) > 0))";
        for (source, words) in [
            ("caller.subject ==", "not valid CEL at column"),
            ("user.name == 'a'", "no variable user; use caller, body"),
            ("'a' in caller.groups", "caller has no field groups"),
            ("caller.subject.startswith('a')", "no function startswith"),
            ("body.matches(body)", "quoted"),
            (r"body.matches('\\pL{15}')", "small"),
            (&["body.matches('a')"; 5].join(" && "), "four patterns"),
            ("body.matches('(')", "valid"),
            ("tool.method != 'post'", "upper case"),
            ("tool.method in ['PUT', 'Post']", "upper case"),
            ("1 + 1", "true or false"),
            ("'yes'", "true or false"),
            ("body.map(x, x).size() > 0", "map"),
            (doubling, "too costly"),
            ("body.replace('a', body) == ''", "quoted text"),
            ("body.indexOf(body) == 0", "quoted text"),
            ("body.split('').join(body) == ''", "quoted text"),
            ("body.format([]) == ''", "quoted text"),
            ("body.split(',', body.n) == []", "a number"),
            ("body.replace('', 'abcd').replace('', 'abcd') == ''", "too large a value"),
            ("strings.quote(strings.quote(strings.quote(strings.quote(strings.quote(body))))) == ''", "too large"),
            (&format!("{}true{}", "(".repeat(400), ")".repeat(400)), "nested too deeply"),
            (&format!("body{} == 1", ".a".repeat(500)), ""),
            (&format!("1{} == 1", "+1".repeat(500)), ""),
        ] {
            let error = Condition::compile(source, &[CALLER, BODY, TOOL]).err().unwrap().to_string();
            assert!(error.contains(words), "{source}: {error}");
        }
    }
}
