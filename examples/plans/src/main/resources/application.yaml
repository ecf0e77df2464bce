plans:
  # Each issuer that is trusted, and the audience that its tokens must have.
  trusted:
    - issuer: https://login.example.com/realms/acme
      audience: plans
    - issuer: http://toolberth-gateway.toolberth.svc:8080/t/acme
      audience: plans.support
