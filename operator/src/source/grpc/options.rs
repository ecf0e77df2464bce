//! The custom options of a method, message or field.

use prost_reflect::{DynamicMessage, Value};

/// The value of the option with this full name, if it is set.
pub fn custom_option<'a>(options: &'a DynamicMessage, name: &str) -> Option<&'a Value> {
    options.extensions().find(|(option, _)| option.full_name() == name).map(|(_, value)| value)
}

/// The same, of an option whose value is a message.
pub fn message_option<'a>(options: &'a DynamicMessage, name: &str) -> Option<&'a DynamicMessage> {
    custom_option(options, name)?.as_message()
}
