//! MCP's tasks extension.

mod approvals;
mod clients;
mod jobs;
mod limits;
mod races;

use crate::harness::*;

/// The task that a call was answered with.
#[track_caller]
pub fn task_in(mut answer: Answer) -> Value {
    assert_eq!(answer.body["result"]["resultType"], "task", "{:.2000}", answer.raw);
    answer.body["result"].take()
}

pub async fn start(agent: &Endpoint, tool: &str, arguments: Value) -> Value {
    task_in(agent.call(tool, arguments).await)
}

/// The id of the request that a task's message names.
pub fn request_of(task: &Value) -> String {
    let message = task["statusMessage"].as_str().unwrap();
    message.split_once("Request ").unwrap_or_else(|| panic!("{task}")).1.split(' ').next().unwrap().to_owned()
}

pub async fn poll(agent: &Endpoint, task: &Value) -> Answer {
    send(agent.request("tasks/get", json!({"taskId": task["taskId"]}))).await
}

pub async fn cancel(agent: &Endpoint, task: &Value) {
    let answer = send(agent.request("tasks/cancel", json!({"taskId": task["taskId"]}))).await;
    assert_eq!(answer.body["result"]["resultType"], "complete", "{}", answer.raw);
}

/// Polls until the task is no longer working, and returns it.
pub async fn finished(agent: &Endpoint, task: &Value) -> Value {
    until("the task's end", async || {
        let mut answer = poll(agent, task).await;
        assert!(answer.body["result"].is_object(), "{}", answer.raw);
        Some(answer.body["result"].take()).filter(|task| task["status"] != "working")
    })
    .await
}

/// The first text of a completed task's result.
#[track_caller]
pub fn text_of(task: &Value, is_error: bool) -> &str {
    assert_eq!([&task["status"], &task["result"]["isError"]], [&json!("completed"), &json!(is_error)], "{task:.2000}");
    task["result"]["content"][0]["text"].as_str().unwrap()
}
