//! A tool's name has several spellings. Rules see one, so the texts that they compare it with are given that one too.

use cel::IdedExpr;
use cel::common::ast::{Expr, LiteralValue};

use super::{ExpressionError, TOOL};
use crate::names::{family_of, folded};

pub fn fold(expression: &mut IdedExpr) -> Result<(), ExpressionError> {
    match &mut expression.expr {
        Expr::Call(call) => {
            let is_compared =
                call.func_name != "matches" && call.target.as_deref().into_iter().chain(&call.args).any(is_tool_name);
            let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
            operands.try_for_each(if is_compared { fold_texts } else { fold })
        }
        Expr::Comprehension(each) => {
            if compares(&each.loop_step, &each.iter_var) {
                fold_texts(&mut each.iter_range)?;
            }
            fold(&mut each.loop_step)
        }
        _ => Ok(()),
    }
}

fn is_tool_name(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Select(select) if select.field == "name" && matches!(&select.operand.expr, Expr::Ident(name) if name == TOOL.0))
}

/// Whether the expression compares the tool's name with the variable.
fn compares(expression: &IdedExpr, variable: &str) -> bool {
    let Expr::Call(call) = &expression.expr else { return false };
    let operands = || call.target.as_deref().into_iter().chain(&call.args);
    let is_variable = |operand: &IdedExpr| matches!(&operand.expr, Expr::Ident(name) if name == variable);
    (operands().any(is_tool_name) && operands().any(is_variable))
        || operands().any(|operand| compares(operand, variable))
}

fn fold_texts(expression: &mut IdedExpr) -> Result<(), ExpressionError> {
    match &mut expression.expr {
        Expr::Literal(LiteralValue::String(text)) if family_of(text.inner()) != folded(text.inner()) => {
            return Err(ExpressionError::VersionedName);
        }
        Expr::Literal(LiteralValue::String(text)) => *text = folded(text.inner()).into(),
        Expr::List(list) => list.elements.iter_mut().try_for_each(fold_texts)?,
        _ => {}
    }
    Ok(())
}
