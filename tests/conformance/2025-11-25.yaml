server:
  # Resources are not served.
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  # Prompts are not served.
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  # Completion is for the arguments of prompts and resources.
  - completion-complete
  # A log level belongs to a session, and the gateway keeps none.
  - logging-set-level
  - tools-call-with-logging
  # The client's answer to a server's request could reach another replica.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
