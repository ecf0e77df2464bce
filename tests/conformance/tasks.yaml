server:
  # These need a task that asks for input at once. Here only an MCP server asks within a task, and only after a person
  # has approved its call.
  - tasks-mrtr-input
  - tasks-dispatch-and-envelope:tasks-result-type-complete-on-non-task-responses
  # No tool requires tasks. A client without them waits for a job, or is told to call again.
  - tasks-required-task-error:sep-2663-server-returns-missing-capability-when-required
  # This needs one tool that asks for a name, and then starts a job. An HTTP service cannot ask, and an MCP server starts
  # no job.
  - tasks-mrtr-composition:sep-2663-mrtr-synchronous-before-task-creation
