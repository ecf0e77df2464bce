---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agenttenants.toolberth.dev
spec:
  group: toolberth.dev
  names:
    categories:
    - toolberth
    kind: AgentTenant
    plural: agenttenants
    singular: agenttenant
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.tools
      name: Tools
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AgentTenant is one MCP endpoint, served at <public URL>/t/<name>/mcp.
        properties:
          spec:
            description: Who may publish tools here, and who may call them.
            properties:
              approval:
                description: For Confirm and Approve.
                properties:
                  approverScope:
                    description: 'What an approver''s token needs. Default: toolberth:approve.'
                    maxLength: 256
                    pattern: ^[!#-\[\]-~]+$
                    type: string
                  expiresAfter:
                    description: How long an approval waits for its use, and a denial lasts. Default 15m; at most 168h.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                  rules:
                    description: Demand consent for some calls, beside what risk demands. The strictest that applies wins.
                    items:
                      properties:
                        mode:
                          description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                          enum:
                          - Enforce
                          - Audit
                          type: string
                        name:
                          description: 'Stands for the rule in audit records and metrics. Default: its place, such as approval.rules[0].'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        require:
                          description: Confirm (by the calling person) or Approve (by a second person).
                          enum:
                          - Confirm
                          - Approve
                          type: string
                        when:
                          description: CEL over `caller`, `tool` and `arguments`. One that ends in an error applies too, so test tool.name first.
                          maxLength: 1024
                          pattern: \S
                          type: string
                      required:
                      - require
                      - when
                      type: object
                    maxItems: 32
                    type: array
                  waitFor:
                    description: 'How long a request waits for its decision. Default: expiresAfter; at most 168h.'
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                  webhook:
                    description: Gets a POST for each call that waits for approval, and for other events. It is not told the arguments.
                    properties:
                      events:
                        description: 'What it is told of: Requested, Decided and Expired. Default: Requested.'
                        items:
                          enum:
                          - Requested
                          - Decided
                          - Expired
                          type: string
                        maxItems: 3
                        minItems: 1
                        type: array
                      signingSecret:
                        description: 'Signs each POST as Standard Webhooks describes: whsec_ and 24 or more random bytes in base64. The Secret lives in the operator''s namespace.'
                        properties:
                          key:
                            description: The key within the Secret's data.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      tls:
                        description: For a private certificate authority.
                        properties:
                          caSecret:
                            description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                            properties:
                              key:
                                description: The key within the Secret's data.
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                      url:
                        description: Where to send it.
                        maxLength: 2048
                        pattern: ^https?://[!-~]+$
                        type: string
                      urlSecret:
                        description: In place of url, for one that is itself a secret. The Secret lives in the operator's namespace.
                        properties:
                          key:
                            description: The key within the Secret's data.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                type: object
              assertion:
                description: What the assertions that backends receive carry, beside the caller's name and scopes.
                properties:
                  claims:
                    additionalProperties:
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    description: 'Claims to pass on: the name in the assertion, and the claim of the caller''s token. Default: none.'
                    maxProperties: 32
                    type: object
                type: object
              audit:
                description: What the audit trail holds of this tenant's calls, and who may read it.
                properties:
                  arguments:
                    description: 'The tools whose arguments are recorded, beside those that ask for it themselves: None (default), Writes or All.'
                    enum:
                    - None
                    - Writes
                    - All
                    type: string
                  readerScope:
                    description: 'The scope that lets someone read everyone''s records in the console. Default: toolberth:audit.'
                    maxLength: 256
                    pattern: ^[!#-\[\]-~]+$
                    type: string
                  redact:
                    description: JSONPath (RFC 9535) of values to hide in recorded arguments and paths, such as $..password.
                    items:
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    maxItems: 32
                    type: array
                type: object
              authentication:
                description: How callers prove who they are.
                properties:
                  advertisedScopes:
                    description: 'The scopes that clients are told to ask for. Default: the scopes of the tenant and of its tools, without those that the provider is known to lack. With signIn, clients are told to ask for all of those, and for these too.'
                    items:
                      maxLength: 256
                      pattern: ^[!#-\[\]-~]+$
                      type: string
                    maxItems: 64
                    type: array
                  anonymous:
                    description: Lets in anyone who can reach the gateway, with no subject and no scopes. Backends get no assertion.
                    type: boolean
                  issuers:
                    description: The identity providers whose tokens this tenant accepts.
                    items:
                      properties:
                        apiKeys:
                          description: 'In place of url: keys that agents with no provider send as bearer tokens.'
                          items:
                            properties:
                              expires:
                                description: 'When the key stops working, such as 2027-06-30T00:00:00Z. Default: never.'
                                maxLength: 40
                                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                                type: string
                              scopes:
                                description: The scopes of that caller.
                                items:
                                  maxLength: 256
                                  pattern: ^[!#-\[\]-~]+$
                                  type: string
                                maxItems: 64
                                type: array
                              secret:
                                description: The key, of 32 or more random characters. The Secret lives in the operator's namespace.
                                properties:
                                  key:
                                    description: The key within the Secret's data.
                                    maxLength: 256
                                    pattern: ^.+$
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              subject:
                                description: Who calls with this key. Two keys may have one subject, as while a key is being replaced.
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                            required:
                            - secret
                            - subject
                            type: object
                          maxItems: 256
                          minItems: 1
                          type: array
                        audiences:
                          description: 'A token''s `aud` claim must hold one of these. Default: this tenant''s endpoint URL.'
                          items:
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          maxItems: 16
                          type: array
                        grantScopes:
                          description: Scopes that every caller from this issuer has, beside those in its token.
                          items:
                            maxLength: 256
                            pattern: ^[!#-\[\]-~]+$
                            type: string
                          maxItems: 64
                          type: array
                        grants:
                          description: Scopes for some of its callers, for a provider that cannot issue them.
                          items:
                            properties:
                              scopes:
                                description: The scopes that such a caller has.
                                items:
                                  maxLength: 256
                                  pattern: ^[!#-\[\]-~]+$
                                  type: string
                                maxItems: 64
                                minItems: 1
                                type: array
                              when:
                                description: 'CEL over `caller`, such as: "support" in caller.claims.groups. One that ends in an error gives no scope.'
                                maxLength: 1024
                                pattern: \S
                                type: string
                            required:
                            - scopes
                            - when
                            type: object
                          maxItems: 64
                          type: array
                        introspection:
                          description: Asks this issuer about tokens that are not JWTs. At most one issuer of a tenant may have it.
                          properties:
                            clientId:
                              description: The gateway's own client at the identity provider.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            clientSecret:
                              description: That client's secret, in the operator's namespace.
                              properties:
                                key:
                                  description: The key within the Secret's data.
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          required:
                          - clientId
                          - clientSecret
                          type: object
                        jwks:
                          description: The signing keys as a JSON Web Key Set, in place of discovery.
                          maxLength: 65536
                          type: string
                        jwksUrl:
                          description: Where to fetch the signing keys, in place of discovery.
                          maxLength: 2048
                          pattern: ^https?://[!-~]+$
                          type: string
                        scopeClaims:
                          description: 'The claims that hold scopes, as a space-separated string or an array. Default: scope and scp.'
                          items:
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          maxItems: 8
                          type: array
                        scopePrefix:
                          description: 'Put before scopes when clients are told what to ask for, as Entra ID needs: api://APP/. It is taken off the scopes in tokens.'
                          maxLength: 256
                          pattern: ^[!#-\[\]-~]+$
                          type: string
                        serviceAccounts:
                          description: 'Accepts the projected tokens of these service accounts: this cluster''s own, or with url, another cluster''s.'
                          properties:
                            names:
                              description: 'Their names. Default: every service account in those namespaces.'
                              items:
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              maxItems: 256
                              minItems: 1
                              type: array
                            namespaces:
                              description: Their namespaces.
                              items:
                                maxLength: 63
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              maxItems: 256
                              minItems: 1
                              type: array
                          required:
                          - namespaces
                          type: object
                        sharedSecret:
                          description: 'An HS256 secret of 32 bytes or more, in place of discovery. The Secret lives in the operator''s namespace and carries the label toolberth.dev/credential: "true".'
                          properties:
                            key:
                              description: The key within the Secret's data.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        subjectClaim:
                          description: 'The claim that names the caller, plainly or by JSON Pointer. Default: sub.'
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        subjectPrefix:
                          description: Put before each subject. No two issuers of a tenant may have the same prefix, so one at most goes without.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        tls:
                          description: For an issuer with a private certificate authority. Its Secret lives in the operator's namespace.
                          properties:
                            caSecret:
                              description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                              properties:
                                key:
                                  description: The key within the Secret's data.
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                        url:
                          description: Must equal the `iss` claim of tokens. By default, keys come from this URL's OpenID discovery document.
                          maxLength: 2048
                          pattern: ^https?://[!-~]+$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set at most one of jwksUrl, jwks and sharedSecret
                        rule: '[has(self.jwksUrl), has(self.jwks), has(self.sharedSecret)].filter(set, set).size() <= 1'
                      - message: set url or serviceAccounts, or apiKeys
                        rule: has(self.url) || has(self.serviceAccounts) || has(self.apiKeys)
                    maxItems: 16
                    type: array
                  signIn:
                    description: Has the gateway sign people in at one of the issuers, so that a client needs only the endpoint's URL.
                    properties:
                      adminScope:
                        description: 'The scope that lets someone list and end other people''s sessions. Default: toolberth:sessions.'
                        maxLength: 256
                        pattern: ^[!#-\[\]-~]+$
                        type: string
                      clientId:
                        description: The gateway's own client at that provider. Its redirect URI is in status.signInRedirectUri.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      clientSecret:
                        description: That client's secret, in the operator's namespace.
                        properties:
                          key:
                            description: The key within the Secret's data.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      clients:
                        description: 'Which applications people may sign in to. Default: any that the person agrees to.'
                        properties:
                          metadataHosts:
                            description: 'The only hosts from which Client ID Metadata Documents are fetched, which may then be private ones. An empty list turns such documents off, as a gateway with no way to the internet needs. Default: any public host.'
                            items:
                              maxLength: 260
                              pattern: ^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$
                              type: string
                            maxItems: 64
                            type: array
                          redirectHosts:
                            description: 'The only hosts to which a browser is sent back. localhost stands for every loopback address and port. Default: any.'
                            items:
                              maxLength: 260
                              pattern: ^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$
                              type: string
                            maxItems: 64
                            type: array
                          redirectSchemes:
                            description: 'The only schemes of applications'' own, such as cursor, to which a browser is sent back. Default: none if redirectHosts is set; otherwise those of well-known editors, and any with a dot.'
                            items:
                              maxLength: 64
                              pattern: ^[a-z][a-z0-9+.-]*$
                              type: string
                            maxItems: 64
                            type: array
                          registered:
                            description: Applications that are given their client id by hand.
                            items:
                              properties:
                                id:
                                  description: 'Its client id: a name, or the URL of its Client ID Metadata Document, which is then not fetched.'
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: 'What the authorization page calls it. Default: its id.'
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                redirectUris:
                                  description: Where a browser may be sent back to it. With none, it can only present an ID-JAG.
                                  items:
                                    maxLength: 512
                                    pattern: ^[a-z][a-z0-9+.-]*:[!-~]+$
                                    type: string
                                  maxItems: 16
                                  type: array
                                secret:
                                  description: 'Its secret, of 32 or more random characters, in the operator''s namespace. Default: it has none.'
                                  properties:
                                    key:
                                      description: The key within the Secret's data.
                                      maxLength: 256
                                      pattern: ^.+$
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              required:
                              - id
                              type: object
                            maxItems: 64
                            type: array
                          tls:
                            description: For metadataHosts with a private certificate authority. Its Secret lives in the operator's namespace.
                            properties:
                              caSecret:
                                description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                                properties:
                                  key:
                                    description: The key within the Secret's data.
                                    maxLength: 256
                                    pattern: ^.+$
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        type: object
                      issuer:
                        description: 'The url of the issuer at which people sign in. Default: the first that is an identity provider.'
                        maxLength: 2048
                        pattern: ^https?://[!-~]+$
                        type: string
                      offlineAccess:
                        description: 'Whether to ask for offline access where the provider offers it, as most need before they issue a refresh token. Default: true.'
                        type: boolean
                      oneRefreshToken:
                        description: 'For a provider at which a person''s new refresh token ends their earlier one: all their sessions then share one. Dex is recognised without this.'
                        type: boolean
                      parameters:
                        additionalProperties:
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        description: Further parameters of the request to the provider, such as audience at Auth0.
                        maxProperties: 16
                        type: object
                      refreshGrace:
                        description: 'How long a refresh token still works after it was replaced. Later, its use ends the session. Default: 30s. At most 24h.'
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                        type: string
                      scopes:
                        description: 'The scopes to ask the provider for, beside openid. Default: profile and email.'
                        items:
                          maxLength: 256
                          pattern: ^[!#-\[\]-~]+$
                          type: string
                        maxItems: 64
                        type: array
                      sessionLifetime:
                        description: 'How long until a person must sign in again. Default: 720h. At most 8760h.'
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                        type: string
                      tokenLifetime:
                        description: 'How long an access token lasts, and so how long until the provider is asked again. Default: 10m. At most 1h.'
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                        type: string
                      trustAssertionScope:
                        description: Gives the person an ID-JAG's scope, whatever the issuer's scopeClaims and grants give them. Otherwise that scope only limits the token.
                        type: boolean
                    required:
                    - clientId
                    - clientSecret
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'set either issuers or anonymous: true'
                  rule: (has(self.anonymous) && self.anonymous) != (has(self.issuers) && size(self.issuers) > 0)
              destinations:
                description: 'Services outside the cluster that tools may call. Default: none.'
                items:
                  properties:
                    authModes:
                      description: 'The values of auth.mode that its tools may have. Default: User with oauth, and otherwise None and Secret.'
                      items:
                        enum:
                        - Assertion
                        - Exchange
                        - Passthrough
                        - Secret
                        - None
                        - ClientCredentials
                        - User
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                    name:
                      description: What tools and sets call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespaces:
                      description: The namespaces whose tools may call it.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      type: array
                    oauth:
                      description: The gateway's client there, for User and ClientCredentials.
                      properties:
                        authorizationUrl:
                          description: Where people agree to link their account. Leave out both URLs for an MCP server, whose metadata names them.
                          maxLength: 2048
                          pattern: ^https?://[!-~]+$
                          type: string
                        clientId:
                          description: 'The client''s id. Default: the URL of a Client ID Metadata Document that the gateway publishes, for a server that takes those.'
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        clientSecret:
                          description: The client's secret, in the operator's namespace. A public client has none.
                          properties:
                            key:
                              description: The key within the Secret's data.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        offlineAccess:
                          description: 'Whether a link asks for offline access where the server needs that to issue a refresh token. Default: true.'
                          type: boolean
                        parameters:
                          additionalProperties:
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          description: Further parameters, such as audience, of the request that people are sent with, and of that for the gateway's own token.
                          maxProperties: 16
                          type: object
                        resource:
                          description: 'The resource to ask tokens for, or "" for none. Default: what the destination''s metadata names.'
                          maxLength: 2048
                          type: string
                        scopes:
                          description: 'The scopes to ask for. Default for a link: those of an MCP server''s challenge; if the server only lists all that it has, people cannot link until you choose. Default for the gateway''s own token: that list, unless tokenUrl is set.'
                          items:
                            maxLength: 256
                            pattern: ^[!#-\[\]-~]+$
                            type: string
                          maxItems: 32
                          type: array
                        secretInBody:
                          description: Sends the secret in the form, where HTTP Basic is refused.
                          type: boolean
                        tokenRefusedWhen:
                          description: A CEL condition on body, which is a JSON answer of up to 16 KiB, for a service that refuses a token with another status than 401. Such an answer then counts as a 401.
                          maxLength: 1024
                          pattern: \S
                          type: string
                        tokenUrl:
                          description: Where the gateway gets tokens.
                          maxLength: 2048
                          pattern: ^https?://[!-~]+$
                          type: string
                      type: object
                    reads:
                      description: 'What may be a Read beside a GET: "METHOD /path", an MCP tool''s name, or a gRPC method. A * at the end stands for anything.'
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 256
                      type: array
                    tls:
                      description: For a destination, and its token endpoint, with a private certificate authority.
                      properties:
                        caSecret:
                          description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                          properties:
                            key:
                              description: The key within the Secret's data.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    url:
                      description: Every request stays under this URL. It must be https, except on loopback.
                      maxLength: 2048
                      pattern: ^https?://[!-~]+$
                      type: string
                  required:
                  - name
                  - namespaces
                  - url
                  type: object
                maxItems: 64
                type: array
              guards:
                description: Services that are asked about calls and results, such as OPA or a scanner for secrets. All must agree.
                items:
                  properties:
                    bearerSecret:
                      description: A token for the guard. The Secret lives in the operator's namespace.
                      properties:
                        key:
                          description: The key within the Secret's data.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    mode:
                      description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    name:
                      description: Stands for the guard in audit records and metrics.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    stages:
                      description: 'What it is asked about: Call (default), Result, or both.'
                      items:
                        enum:
                        - Call
                        - Result
                        type: string
                      maxItems: 2
                      minItems: 1
                      type: array
                    timeout:
                      description: How long to wait for its answer, before the call is refused or the result withheld. Default 2s; at most 10s.
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                      type: string
                    tls:
                      description: For a private certificate authority.
                      properties:
                        caSecret:
                          description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                          properties:
                            key:
                              description: The key within the Secret's data.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    url:
                      description: Gets an AuthZEN evaluation request as a POST.
                      maxLength: 2048
                      pattern: ^https?://[!-~]+$
                      type: string
                    when:
                      description: 'CEL over `caller`, `tool` and `arguments`. One that ends in an error applies too. Default: every call.'
                      maxLength: 1024
                      pattern: \S
                      type: string
                  required:
                  - name
                  - url
                  type: object
                maxItems: 8
                type: array
              instructions:
                description: Told to the model when a client connects.
                maxLength: 8192
                type: string
              namespaces:
                description: 'The namespaces that may publish tools here: those named, and those that the selector matches.'
                properties:
                  names:
                    description: Namespaces by name.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 1024
                    type: array
                  selector:
                    description: Namespaces by label. An empty selector matches every namespace.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 64
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                        description: Labels that must all have these values.
                        maxProperties: 64
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set names, selector or both
                  rule: (has(self.names) && size(self.names) > 0) || has(self.selector)
              owners:
                description: Reserves tool names for a namespace. The longest matching prefix decides. A name without an owner belongs to the namespace that claimed it first.
                items:
                  properties:
                    namespace:
                      description: The only namespace that may publish them.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    prefix:
                      description: The start of the tool names. Case is ignored, and a dot or hyphen equals an underscore.
                      maxLength: 64
                      pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                      type: string
                  required:
                  - namespace
                  - prefix
                  type: object
                maxItems: 256
                type: array
              pins:
                additionalProperties:
                  maxLength: 256
                  pattern: ^.+$
                  type: string
                description: Pins a tool, by name, to a range of versions, such as "~1.2" or ">=1.0, <3". No other version of it serves here.
                maxProperties: 256
                type: object
              rateLimits:
                description: Limits on calls to all tools of this tenant together, beside each tool's own.
                items:
                  description: 'A token bucket: it holds `burst` calls and regains `requests` of them evenly over each `period`.'
                  properties:
                    burst:
                      description: 'Calls allowed at once after a quiet spell. Default: `requests`.'
                      maximum: 1000000000.0
                      minimum: 1.0
                      type: integer
                    per:
                      description: 'Who shares a bucket. Caller (default): each caller has one. Tenant: all callers of a tenant share one. Tool: on a tool, all of its tenants share one; on a tenant, each of its tools has one.'
                      enum:
                      - Caller
                      - Tenant
                      - Tool
                      type: string
                    period:
                      description: For example 1s, 1m or 24h.
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                      type: string
                    requests:
                      description: Calls allowed in each period.
                      maximum: 1000000000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - period
                  - requests
                  type: object
                maxItems: 8
                type: array
              risk:
                description: What happens to tools that change things. Read tools run unless an approval rule says otherwise.
                properties:
                  destructive:
                    description: 'For Destructive tools: the same choices.'
                    enum:
                    - Refuse
                    - Confirm
                    - Approve
                    - Allow
                    type: string
                  write:
                    description: 'For Write tools: Refuse (default), Confirm (by the calling person), Approve (by a second person) or Allow.'
                    enum:
                    - Refuse
                    - Confirm
                    - Approve
                    - Allow
                    type: string
                type: object
              rules:
                description: CEL over `caller` (subject, issuer, client, scopes, claims), `tool` (name, version, namespace, risk, tags, method, path) and `arguments`. All must hold for a call to run. Those that do not read `arguments` decide who sees a tool too.
                items:
                  properties:
                    expression:
                      description: CEL that must yield true. Any error, such as a missing claim, refuses the call.
                      maxLength: 1024
                      pattern: \S
                      type: string
                    message:
                      description: Told to the model when the rule refuses a call.
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    mode:
                      description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    name:
                      description: 'Stands for the rule in audit records and metrics. Default: its place, such as rules[0].'
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - expression
                  type: object
                maxItems: 16
                type: array
              scopes:
                description: Every caller needs all of these, to list or to call.
                items:
                  maxLength: 256
                  pattern: ^[!#-\[\]-~]+$
                  type: string
                maxItems: 32
                type: array
              tokenExchange:
                description: 'What `auth.mode: Exchange` may ask for, and where. Default: nothing.'
                items:
                  properties:
                    audiences:
                      additionalProperties:
                        items:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        maxItems: 256
                        type: array
                      description: Each audience, and the namespaces whose tools may ask for it.
                      maxProperties: 256
                      type: object
                    clientId:
                      description: The gateway's own client at the identity provider.
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    clientSecret:
                      description: That client's secret, in the operator's namespace.
                      properties:
                        key:
                          description: The key within the Secret's data.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        name:
                          description: The Secret's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    grant:
                      description: TokenExchange (default) for RFC 8693, or OnBehalfOf for Entra ID.
                      enum:
                      - TokenExchange
                      - OnBehalfOf
                      type: string
                    issuer:
                      description: The url of the issuer whose tokens are sent there. Needed only if the tenant has several identity providers.
                      maxLength: 2048
                      pattern: ^https?://[!-~]+$
                      type: string
                    tls:
                      description: For a token endpoint with a private certificate authority.
                      properties:
                        caSecret:
                          description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                          properties:
                            key:
                              description: The key within the Secret's data.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                          required:
                          - key
                          - name
                          type: object
                      type: object
                    tokenUrl:
                      description: The identity provider's token endpoint.
                      maxLength: 2048
                      pattern: ^https?://[!-~]+$
                      type: string
                  required:
                  - audiences
                  - clientId
                  - clientSecret
                  - tokenUrl
                  type: object
                maxItems: 8
                type: array
              tokenPassthrough:
                description: 'Who may use `auth.mode: Passthrough`. Default: nobody.'
                properties:
                  namespaces:
                    description: Their services get callers' own tokens, with which they can do all that those callers can.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                required:
                - namespaces
                type: object
              views:
                additionalProperties:
                  description: A tool is in the view if it matches every field that is given, and within a list, any one entry.
                  properties:
                    answerBudget:
                      description: 'A longer answer is cut at whole items, and says what was left out. From 1Ki to 16Mi. Default: 32Ki with search, and otherwise no budget.'
                      maxLength: 12
                      pattern: ^[1-9][0-9]{0,8}(Ki|Mi|k|M)?$
                      type: string
                    maxRisk:
                      description: 'Tools of at most this risk: Read, Write or Destructive.'
                      enum:
                      - Read
                      - Write
                      - Destructive
                      type: string
                    namespaces:
                      description: Tools from one of these namespaces.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    search:
                      description: Lists find_tools, and tools that call what it finds, in place of the view's own. For more tools than a client takes.
                      type: boolean
                    tags:
                      description: Tools with one of these tags. Each tool's author chooses its tags.
                      items:
                        maxLength: 64
                        pattern: ^.+$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    tools:
                      description: Tools by name, with all of their major versions. A * may end a name.
                      items:
                        maxLength: 72
                        pattern: ^[A-Za-z][A-Za-z0-9_.-]*\*?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                  type: object
                description: Parts of the tenant's tools, each served at <endpoint>/<name>. A name has up to 63 lower-case letters, digits and hyphens. Every tenant has the views `read` and `search` without being told.
                maxProperties: 32
                type: object
            required:
            - authentication
            - namespaces
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator made of the tenant.
            properties:
              assertionIssuer:
                description: The `iss` of the assertions that backends receive. It serves OpenID discovery.
                type: string
              conditions:
                description: Accepted, ResolvedRefs, Programmed and their summary, Ready.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              consoleUrl:
                description: Where people approve calls, find tools and read the audit trail.
                type: string
              destinationRedirectUris:
                description: The redirect URI to give the gateway's client at each destination where people link their accounts.
                items:
                  type: string
                type: array
              listBytes:
                description: About how long that list is before compression. Every conversation pays for it.
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              signInRedirectUri:
                description: With signIn, the redirect URI to give the gateway's client at the identity provider.
                type: string
              tools:
                description: How many tools the endpoint lists for a caller who may use them all.
                minimum: 0.0
                type: integer
              unadvertisedScopes:
                description: Scopes of tools that the identity provider does not know, and that clients are therefore not told to ask for.
                items:
                  type: string
                type: array
              url:
                description: The endpoint to give MCP clients.
                type: string
              views:
                description: The tenant's views, the built-in ones included.
                items:
                  properties:
                    listBytes:
                      description: About how long its list is. Absent for a view that searches, whose list is always short.
                      minimum: 0.0
                      type: integer
                    name:
                      description: The view.
                      type: string
                    tools:
                      description: How many tools it has.
                      minimum: 0.0
                      type: integer
                    url:
                      description: Its endpoint.
                      type: string
                  type: object
                type: array
              warnings:
                description: Things that work, but deserve a look.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AgentTenant
        type: object
        x-kubernetes-validations:
        - message: a tenant's name has at most 63 lower-case letters, digits and hyphens
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agenttools.toolberth.dev
spec:
  group: toolberth.dev
  names:
    categories:
    - toolberth
    kind: AgentTool
    plural: agenttools
    singular: agenttool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.publishedName
      name: Tool
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.risk
      name: Risk
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.backend
      name: Backend
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.tenants
      name: Tenants
      priority: 1
      type: string
    - jsonPath: .spec.backend.service.name
      name: Service
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AgentTool publishes one operation of a Service in its namespace as an MCP tool.
        properties:
          spec:
            description: What the tool does, who may use it, and the request that it makes.
            properties:
              approval:
                description: Demands a person's consent for its calls, or for some of them.
                properties:
                  mode:
                    description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                    enum:
                    - Enforce
                    - Audit
                    type: string
                  name:
                    description: 'Stands for the rule in audit records and metrics. Default: approval.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  require:
                    description: Confirm (by the calling person) or Approve (by a second person). It never loosens what the tenant demands.
                    enum:
                    - Confirm
                    - Approve
                    type: string
                  when:
                    description: 'CEL over `caller` and `arguments`, such as: arguments.amount > 100. One that ends in an error applies too. Default: every call.'
                    maxLength: 1024
                    pattern: \S
                    type: string
                required:
                - require
                type: object
              approverScope:
                description: Needed by whoever approves a call, beside the tenant's approver scope. It does not itself demand approval.
                maxLength: 256
                pattern: ^[!#-\[\]-~]+$
                type: string
              audit:
                description: What the audit trail holds of a call.
                properties:
                  arguments:
                    description: Records the arguments themselves, beside their keyed digest.
                    type: boolean
                required:
                - arguments
                type: object
              backend:
                description: The Service to call, and how.
                properties:
                  auth:
                    description: How the service learns who is calling.
                    properties:
                      callerHeader:
                        description: 'For Secret: names the caller to a service that lets its key act as a user.'
                        properties:
                          claim:
                            description: 'The claim that holds the user''s name; its issuer''s subjectPrefix is put before it. A caller without it is refused. Use one that users cannot edit. Default: sub.'
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The header, such as Sudo.
                            maxLength: 64
                            pattern: ^[A-Za-z0-9_-]+$
                            type: string
                        required:
                        - name
                        type: object
                      exchange:
                        description: For Exchange.
                        properties:
                          audience:
                            description: The audience to ask for. The tenant's tokenExchange must allow this namespace to use it.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                        required:
                        - audience
                        type: object
                      mode:
                        description: 'Assertion (default): a short-lived JWT, signed by the gateway, that names the caller. Exchange: a token for the caller from the identity provider. Passthrough: the caller''s own token. Secret: an API key. None: nothing. At a destination also ClientCredentials: the gateway''s own token; and User: that of the caller''s linked account.'
                        enum:
                        - Assertion
                        - Exchange
                        - Passthrough
                        - Secret
                        - None
                        - ClientCredentials
                        - User
                        type: string
                      secret:
                        description: 'For Secret: a Secret in this namespace with the label toolberth.dev/credential: "true".'
                        properties:
                          header:
                            description: 'The header to send it in. Default: Authorization.'
                            maxLength: 64
                            pattern: ^[A-Za-z0-9_-]+$
                            type: string
                          key:
                            description: The key within the Secret's data.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          prefix:
                            description: 'Put before it. Default: "Bearer " for Authorization, and otherwise nothing.'
                            maxLength: 64
                            pattern: ^[ -~]*$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: 'exchange and mode: Exchange go together'
                      rule: has(self.exchange) == (has(self.mode) && self.mode == 'Exchange')
                    - message: 'secret and mode: Secret go together'
                      rule: has(self.secret) == (has(self.mode) && self.mode == 'Secret')
                    - message: 'callerHeader needs mode: Secret'
                      rule: '!has(self.callerHeader) || has(self.secret)'
                  destination:
                    description: In place of a Service, one of the tenant's destinations outside the cluster. Paths are then under its URL.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  grpc:
                    description: The gRPC method that a call is passed to.
                    properties:
                      descriptors:
                        description: 'A descriptor set that has the method, in base64, as `toolberth import grpc` prints it. Default: the gateway asks the service by reflection.'
                        maxLength: 131072
                        type: string
                      method:
                        description: Such as billing.v1.Refunds/Create. The arguments are its request, in protobuf's JSON form.
                        maxLength: 256
                        pattern: ^[A-Za-z_][A-Za-z0-9_.]*/[A-Za-z_][A-Za-z0-9_]*$
                        type: string
                    required:
                    - method
                    type: object
                  host:
                    description: 'The Host header. It does not change where the request goes. Default: SERVICE.NAMESPACE.svc and the port.'
                    maxLength: 260
                    pattern: ^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$
                    type: string
                  http:
                    description: The HTTP request that a call makes.
                    properties:
                      accept:
                        description: 'The types of answer to ask for, the preferred one first. Any other is accepted last. Default: application/json.'
                        items:
                          maxLength: 128
                          pattern: ^[a-z0-9.+-]+/[A-Za-z0-9.+_-]+( ?;[ -~]*)?$
                          type: string
                        maxItems: 8
                        type: array
                      contentType:
                        description: 'The body''s type: a JSON type, application/x-www-form-urlencoded, multipart/form-data, or any other for a WholeBody that is a string. Default: application/json.'
                        maxLength: 128
                        pattern: ^[a-z0-9.+-]+/[A-Za-z0-9.+_-]+( ?;[ -~]*)?$
                        type: string
                      method:
                        description: GET, POST, PUT, PATCH or DELETE.
                        enum:
                        - GET
                        - POST
                        - PUT
                        - PATCH
                        - DELETE
                        type: string
                      parameters:
                        description: Sends arguments somewhere else, under another name or in another style. An argument may be listed twice.
                        items:
                          properties:
                            argument:
                              description: A property of inputSchema.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            explode:
                              description: 'Whether each item of an array repeats the name. Default: true for Form and DeepObject.'
                              type: boolean
                            in:
                              description: Path, Query, Header, Body (a field of the body) or WholeBody (the body itself).
                              enum:
                              - Path
                              - Query
                              - Header
                              - Body
                              - WholeBody
                              type: string
                            name:
                              description: 'The name that the service knows. Default: the argument''s.'
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            style:
                              description: 'As in OpenAPI. In a query or a form: Form, SpaceDelimited, PipeDelimited, TabDelimited or DeepObject; by default DeepObject for objects, else Form. In a path: Label or Matrix. Json, anywhere, sends the value as JSON text. File, for the WholeBody or a field of a multipart one, uploads {name, mediaType, and text or base64}, or a list of those.'
                              enum:
                              - Form
                              - SpaceDelimited
                              - PipeDelimited
                              - TabDelimited
                              - DeepObject
                              - Label
                              - Matrix
                              - Json
                              - File
                              type: string
                          required:
                          - argument
                          - in
                          type: object
                        maxItems: 256
                        type: array
                      path:
                        description: The path, in which each {name} is filled by the argument of that name. The other arguments go to the query for GET and DELETE, and otherwise into a JSON body.
                        maxLength: 2048
                        pattern: ^/
                        type: string
                      poll:
                        description: 'Follows a 202 to its result, by Operation-Location or Location, for as long as the timeout allows. Default: false.'
                        type: boolean
                    required:
                    - method
                    - path
                    type: object
                  mcp:
                    description: The tool of an MCP server that a call is passed to.
                    properties:
                      parameters:
                        description: Sends arguments under other names, such as those that model APIs refuse.
                        items:
                          properties:
                            argument:
                              description: A property of inputSchema.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                            name:
                              description: The name that the server knows.
                              maxLength: 256
                              pattern: ^.+$
                              type: string
                          required:
                          - argument
                          - name
                          type: object
                        maxItems: 256
                        type: array
                      path:
                        description: 'The path of the server''s Streamable HTTP endpoint. Default: /mcp.'
                        maxLength: 2048
                        pattern: ^/[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*$
                        type: string
                      stateless:
                        description: 'The server keeps nothing in its sessions, so when one is lost, a call is sent again in a new one. Default: false, with which the caller''s next write is refused once, since it may rely on what earlier calls set up.'
                        type: boolean
                      tool:
                        description: The tool's name at the server.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                    required:
                    - tool
                    type: object
                  service:
                    description: A Service in this tool's namespace.
                    properties:
                      name:
                        description: The Service's name.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      port:
                        description: 'One of the Service''s ports, by number or name. Default: its only TCP port.'
                        maxLength: 63
                        maximum: 65535.0
                        minimum: 1.0
                        x-kubernetes-int-or-string: true
                    required:
                    - name
                    type: object
                  timeout:
                    description: How long the whole answer may take. Default 30s; at most 10m.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                  tls:
                    description: Calls the service over TLS. Its certificate must be for the name in the Host header.
                    properties:
                      caSecret:
                        description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                        properties:
                          key:
                            description: The key within the Secret's data.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set one of http, mcp and grpc
                  rule: '[has(self.http), has(self.mcp), has(self.grpc)].exists_one(given, given)'
                - message: set one of service and destination
                  rule: has(self.service) != has(self.destination)
              canary:
                description: Gives this version to only some callers. The rest keep the version before it.
                properties:
                  percent:
                    description: The share of callers. Raising it only adds callers.
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                required:
                - percent
                type: object
              deduplicate:
                description: Suppresses every identical call for a while. By default only likely retries are suppressed, and only for a tool that changes things and is not idempotent, or that needs approval.
                properties:
                  window:
                    description: How long a caller's identical call is not run, and is told the first one's outcome. With 0s, not even a retry is suppressed. At most 24h.
                    maxLength: 32
                    pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                    type: string
                required:
                - window
                type: object
              deprecation:
                description: Tells callers that the tool is going away.
                properties:
                  message:
                    description: Told to the model, in the description and with each result.
                    maxLength: 256
                    pattern: ^.+$
                    type: string
                  replacedBy:
                    description: The published name of the tool to use instead.
                    maxLength: 64
                    pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                    type: string
                  sunset:
                    description: From this time on, such as 2027-06-30T00:00:00Z, the tool is neither listed nor run.
                    maxLength: 40
                    pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                    type: string
                type: object
              description:
                description: Tells the model what the tool does and when to use it.
                maxLength: 8192
                minLength: 1
                type: string
              enabled:
                description: 'Set to false to withdraw this version and keep its name. Default: true.'
                type: boolean
              fixedArguments:
                additionalProperties:
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    claim:
                      description: A claim of the caller's token, by name or JSON Pointer. A caller without it is refused.
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    value:
                      description: Any JSON value.
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                description: Arguments that the gateway sets, each from a value or a claim. The model neither sees nor overrides them.
                maxProperties: 32
                type: object
              idempotent:
                description: 'Whether repeating a call has no further effect. Default: true for GET, PUT and DELETE, and for a gRPC Read.'
                type: boolean
              inputSchema:
                description: 'A JSON Schema of `type: object` for the arguments; default: no arguments. Arguments that it does not declare are refused, unless it sets additionalProperties. At most 64 KiB and 32 levels; $ref may only point within it.'
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              keywords:
                description: More words by which a search finds the tool. No model is shown them.
                items:
                  maxLength: 64
                  pattern: ^.+$
                  type: string
                maxItems: 16
                type: array
              maxConcurrentCalls:
                description: The most calls that may run at once, for all tenants and gateways together.
                maximum: 100000.0
                minimum: 1.0
                type: integer
              name:
                description: 'The tool''s name. Dots are published as underscores, since clients reject them. Default: metadata.name, with hyphens as underscores.'
                maxLength: 64
                pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                type: string
              outputSchema:
                description: A JSON Schema of the answer. Clients get its names and descriptions only, so that it cannot fail a good answer.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              rateLimits:
                description: Limits on calls. All versions of a tool name share their buckets.
                items:
                  description: 'A token bucket: it holds `burst` calls and regains `requests` of them evenly over each `period`.'
                  properties:
                    burst:
                      description: 'Calls allowed at once after a quiet spell. Default: `requests`.'
                      maximum: 1000000000.0
                      minimum: 1.0
                      type: integer
                    per:
                      description: 'Who shares a bucket. Caller (default): each caller has one. Tenant: all callers of a tenant share one. Tool: on a tool, all of its tenants share one; on a tenant, each of its tools has one.'
                      enum:
                      - Caller
                      - Tenant
                      - Tool
                      type: string
                    period:
                      description: For example 1s, 1m or 24h.
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                      type: string
                    requests:
                      description: Calls allowed in each period.
                      maximum: 1000000000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - period
                  - requests
                  type: object
                maxItems: 8
                type: array
              response:
                description: How the service's answer is treated.
                properties:
                  error:
                    description: For a service that reports failure inside a 2xx answer.
                    properties:
                      message:
                        description: 'A JSON Pointer to the service''s own explanation. Default: the whole answer.'
                        maxLength: 256
                        pattern: ^(/([^~/]|~[01])*)+$
                        type: string
                      when:
                        description: CEL over `body`, the answer's JSON, that yields true for a failure.
                        maxLength: 1024
                        pattern: \S
                        type: string
                    required:
                    - when
                    type: object
                  maxSize:
                    description: 'The largest answer to pass on, after decompression: for example 256Ki. Default 1Mi; at most 16Mi.'
                    maxLength: 12
                    pattern: ^[1-9][0-9]{0,8}(Ki|Mi|k|M)?$
                    type: string
                  redact:
                    description: JSONPath (RFC 9535) of values to hide, in errors too. An answer that is not JSON is then withheld.
                    items:
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    maxItems: 32
                    type: array
                  select:
                    description: A JSON Pointer to the part of a successful answer to pass on.
                    maxLength: 256
                    pattern: ^(/([^~/]|~[01])*)+$
                    type: string
                type: object
              risk:
                description: 'Read, Write or Destructive. Default: GET is Read, DELETE, MCP and gRPC are Destructive, the rest Write.'
                enum:
                - Read
                - Write
                - Destructive
                type: string
              rules:
                description: CEL over `caller` (subject, issuer, client, scopes, claims) and `arguments`. All must hold for a call to run.
                items:
                  properties:
                    expression:
                      description: CEL that must yield true. Any error, such as a missing claim, refuses the call.
                      maxLength: 1024
                      pattern: \S
                      type: string
                    message:
                      description: Told to the model when the rule refuses a call.
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    mode:
                      description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                      enum:
                      - Enforce
                      - Audit
                      type: string
                    name:
                      description: 'Stands for the rule in audit records and metrics. Default: its place, such as rules[0].'
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - expression
                  type: object
                maxItems: 16
                type: array
              scopes:
                description: The caller needs all of these, beside the tenant's, to see or call the tool.
                items:
                  maxLength: 256
                  pattern: ^[!#-\[\]-~]+$
                  type: string
                maxItems: 32
                type: array
              serviceSchema:
                description: What the service accepts now, where that is no longer inputSchema; a call must fit both. An AgentToolSet sets it while it holds a breaking change.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              tags:
                description: Subjects by which a tenant's views choose the tool, and a search finds it.
                items:
                  maxLength: 64
                  pattern: ^.+$
                  type: string
                maxItems: 16
                type: array
              tenants:
                description: The AgentTenants to publish in. Each must admit this namespace.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              title:
                description: A name for people, which clients may show.
                maxLength: 256
                pattern: ^.+$
                type: string
              version:
                description: A semantic version; default 1.0.0. Majors 0 and 1 are published as NAME, and major N as NAME_vN. Within a published name, the newest version serves. A prerelease serves only where it is pinned.
                maxLength: 64
                pattern: ^(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})(-[0-9A-Za-z.-]+)?$
                type: string
            required:
            - backend
            - description
            - tenants
            type: object
            x-kubernetes-validations:
            - message: a DELETE is never Read; set risk to Write or Destructive
              rule: '!(has(self.risk) && self.risk == ''Read'' && has(self.backend.http) && self.backend.http.method == ''DELETE'')'
          status:
            default:
              observedGeneration: -1
            description: What the operator made of the tool.
            properties:
              backend:
                description: Available, or NoEndpoints while the Service has no ready pod. The tool stays listed either way.
                type: string
              conditions:
                description: Accepted, ResolvedRefs, Programmed and their summary, Ready.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              publishedName:
                description: The name that clients see.
                type: string
              risk:
                description: The risk, with its default applied.
                enum:
                - Read
                - Write
                - Destructive
                type: string
              tenants:
                description: The verdict of each tenant that the tool names.
                items:
                  properties:
                    hasServed:
                      description: Whether this version has served here. If it then turns faulty, no older version takes its place.
                      type: boolean
                    message:
                      description: The reason in words.
                      type: string
                    name:
                      description: The tenant.
                      type: string
                    owner:
                      description: The namespace that holds the tool's name in this tenant.
                      type: string
                    reason:
                      description: Serving, Canary, Superseded, NotPinned, Sunset, Disabled, or why the tool is not published there.
                      type: string
                  type: object
                type: array
              version:
                description: The version, with its default applied.
                type: string
              warnings:
                description: Things that work, but deserve a look.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AgentTool
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agenttoolsets.toolberth.dev
spec:
  group: toolberth.dev
  names:
    categories:
    - toolberth
    kind: AgentToolSet
    plural: agenttoolsets
    singular: agenttoolset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.tools
      name: Tools
      type: integer
    - jsonPath: .status.listBytes
      name: Bytes
      type: integer
    - jsonPath: .status.held[0].operation
      name: Held
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AgentToolSet derives AgentTools from a Service's OpenAPI document, MCP server or gRPC descriptors, and owns them.
        properties:
          spec:
            description: Where the operations are described, which of them to publish, and under what policy.
            properties:
              destination:
                description: In place of a Service, one of the tenant's destinations outside the cluster. Paths are then under its URL.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              discoveryAuth:
                description: For a document, a list of tools or reflection that needs a credential.
                properties:
                  secret:
                    description: 'A Secret in this namespace with the label toolberth.dev/credential: "true".'
                    properties:
                      header:
                        description: 'The header to send it in. Default: Authorization.'
                        maxLength: 64
                        pattern: ^[A-Za-z0-9_-]+$
                        type: string
                      key:
                        description: The key within the Secret's data.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      prefix:
                        description: 'Put before it. Default: "Bearer " for Authorization, and otherwise nothing.'
                        maxLength: 64
                        pattern: ^[ -~]*$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                required:
                - secret
                type: object
              exclude:
                description: What not to publish, whatever include says. Its entries have the same form.
                items:
                  minProperties: 1
                  properties:
                    marked:
                      description: Operations that the document marks with x-agent-tool, or with false those that it does not.
                      type: boolean
                    methods:
                      description: Operations that have one of these methods.
                      items:
                        enum:
                        - GET
                        - POST
                        - PUT
                        - PATCH
                        - DELETE
                        type: string
                      maxItems: 5
                      minItems: 1
                      type: array
                    operations:
                      description: Operations by operationId or "METHOD /path", or gRPC methods as package.Service/Method. A * at the end stands for anything.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    tags:
                      description: Operations that have one of these tags.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    tools:
                      description: An MCP server's tools by name. A * at the end stands for anything.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                  type: object
                maxItems: 64
                type: array
              grpc:
                description: Derives the tools from a gRPC service's methods. {} asks it by server reflection.
                properties:
                  configMap:
                    description: A ConfigMap in this namespace that holds a descriptor set, as protoc --descriptor_set_out writes it.
                    properties:
                      key:
                        description: The key within its data or binaryData.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                type: object
              include:
                description: 'What to publish. An entry matches where all of its fields do. Default: the operations marked x-agent-tool.'
                items:
                  minProperties: 1
                  properties:
                    marked:
                      description: Operations that the document marks with x-agent-tool, or with false those that it does not.
                      type: boolean
                    methods:
                      description: Operations that have one of these methods.
                      items:
                        enum:
                        - GET
                        - POST
                        - PUT
                        - PATCH
                        - DELETE
                        type: string
                      maxItems: 5
                      minItems: 1
                      type: array
                    operations:
                      description: Operations by operationId or "METHOD /path", or gRPC methods as package.Service/Method. A * at the end stands for anything.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    tags:
                      description: Operations that have one of these tags.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    tools:
                      description: An MCP server's tools by name. A * at the end stands for anything.
                      items:
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                  type: object
                maxItems: 64
                type: array
              mcp:
                description: Derives the tools from a Streamable HTTP MCP server.
                properties:
                  path:
                    description: 'The path of the server''s endpoint. Default: /mcp.'
                    maxLength: 2048
                    pattern: ^/[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*$
                    type: string
                type: object
              openapi:
                description: Derives the tools from an OpenAPI 3 or Swagger 2 document.
                properties:
                  basePath:
                    description: 'Put before each operation''s path. Default: the path of the document''s first server, or its basePath.'
                    maxLength: 2048
                    pattern: ^/[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*$
                    type: string
                  configMap:
                    description: A ConfigMap in this namespace that holds the document.
                    properties:
                      key:
                        description: The key within its data or binaryData.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      name:
                        description: The ConfigMap's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  headers:
                    description: 'The header parameters that the model may fill. One that fixedArguments names is sent as a constant, whether or not the document lists it. Default: none.'
                    items:
                      maxLength: 64
                      pattern: ^[A-Za-z0-9_-]+$
                      type: string
                    maxItems: 32
                    type: array
                  path:
                    description: Where the Service serves the document.
                    maxLength: 2048
                    pattern: ^/[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*$
                    type: string
                  pin:
                    description: Holds every change of a published tool, its description included, until an override's acceptDigest accepts it. By default, only a lower risk, a dropped scope, a new name and a breaking change are held.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: set one of path and configMap
                  rule: has(self.path) != has(self.configMap)
              overrides:
                additionalProperties:
                  properties:
                    acceptDigest:
                      description: Accepts the held change with this digest, as the set's status gives it. Of an MCP tool, no other definition is then published.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    approval:
                      description: As in an AgentTool.
                      properties:
                        mode:
                          description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                          enum:
                          - Enforce
                          - Audit
                          type: string
                        name:
                          description: 'Stands for the rule in audit records and metrics. Default: approval.'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        require:
                          description: Confirm (by the calling person) or Approve (by a second person). It never loosens what the tenant demands.
                          enum:
                          - Confirm
                          - Approve
                          type: string
                        when:
                          description: 'CEL over `caller` and `arguments`, such as: arguments.amount > 100. One that ends in an error applies too. Default: every call.'
                          maxLength: 1024
                          pattern: \S
                          type: string
                      required:
                      - require
                      type: object
                    approverScope:
                      description: As in an AgentTool.
                      maxLength: 256
                      pattern: ^[!#-\[\]-~]+$
                      type: string
                    audit:
                      description: As in an AgentTool.
                      properties:
                        arguments:
                          description: Records the arguments themselves, beside their keyed digest.
                          type: boolean
                      required:
                      - arguments
                      type: object
                    backend:
                      description: How the Service is called. The template's host and tls also apply to discovery.
                      properties:
                        auth:
                          description: As in an AgentTool.
                          properties:
                            callerHeader:
                              description: 'For Secret: names the caller to a service that lets its key act as a user.'
                              properties:
                                claim:
                                  description: 'The claim that holds the user''s name; its issuer''s subjectPrefix is put before it. A caller without it is refused. Use one that users cannot edit. Default: sub.'
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: The header, such as Sudo.
                                  maxLength: 64
                                  pattern: ^[A-Za-z0-9_-]+$
                                  type: string
                              required:
                              - name
                              type: object
                            exchange:
                              description: For Exchange.
                              properties:
                                audience:
                                  description: The audience to ask for. The tenant's tokenExchange must allow this namespace to use it.
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                              required:
                              - audience
                              type: object
                            mode:
                              description: 'Assertion (default): a short-lived JWT, signed by the gateway, that names the caller. Exchange: a token for the caller from the identity provider. Passthrough: the caller''s own token. Secret: an API key. None: nothing. At a destination also ClientCredentials: the gateway''s own token; and User: that of the caller''s linked account.'
                              enum:
                              - Assertion
                              - Exchange
                              - Passthrough
                              - Secret
                              - None
                              - ClientCredentials
                              - User
                              type: string
                            secret:
                              description: 'For Secret: a Secret in this namespace with the label toolberth.dev/credential: "true".'
                              properties:
                                header:
                                  description: 'The header to send it in. Default: Authorization.'
                                  maxLength: 64
                                  pattern: ^[A-Za-z0-9_-]+$
                                  type: string
                                key:
                                  description: The key within the Secret's data.
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                                prefix:
                                  description: 'Put before it. Default: "Bearer " for Authorization, and otherwise nothing.'
                                  maxLength: 64
                                  pattern: ^[ -~]*$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: 'exchange and mode: Exchange go together'
                            rule: has(self.exchange) == (has(self.mode) && self.mode == 'Exchange')
                          - message: 'secret and mode: Secret go together'
                            rule: has(self.secret) == (has(self.mode) && self.mode == 'Secret')
                          - message: 'callerHeader needs mode: Secret'
                            rule: '!has(self.callerHeader) || has(self.secret)'
                        host:
                          description: As in an AgentTool.
                          maxLength: 260
                          pattern: ^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$
                          type: string
                        http:
                          description: For tools from OpenAPI.
                          properties:
                            poll:
                              description: As in an AgentTool.
                              type: boolean
                          type: object
                        mcp:
                          description: For tools of an MCP server.
                          properties:
                            stateless:
                              description: As in an AgentTool.
                              type: boolean
                          type: object
                        timeout:
                          description: As in an AgentTool.
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                          type: string
                        tls:
                          description: As in an AgentTool.
                          properties:
                            caSecret:
                              description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                              properties:
                                key:
                                  description: The key within the Secret's data.
                                  maxLength: 256
                                  pattern: ^.+$
                                  type: string
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      type: object
                    deduplicate:
                      description: As in an AgentTool.
                      properties:
                        window:
                          description: How long a caller's identical call is not run, and is told the first one's outcome. With 0s, not even a retry is suppressed. At most 24h.
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                          type: string
                      required:
                      - window
                      type: object
                    deprecation:
                      description: As in an AgentTool.
                      properties:
                        message:
                          description: Told to the model, in the description and with each result.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        replacedBy:
                          description: The published name of the tool to use instead.
                          maxLength: 64
                          pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                          type: string
                        sunset:
                          description: From this time on, such as 2027-06-30T00:00:00Z, the tool is neither listed nor run.
                          maxLength: 40
                          pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                          type: string
                      type: object
                    description:
                      description: As in an AgentTool.
                      maxLength: 8192
                      minLength: 1
                      type: string
                    enabled:
                      description: As in an AgentTool.
                      type: boolean
                    fixedArguments:
                      additionalProperties:
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          claim:
                            description: A claim of the caller's token, by name or JSON Pointer. A caller without it is refused.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          value:
                            description: Any JSON value.
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      description: As in an AgentTool.
                      maxProperties: 32
                      type: object
                    idempotent:
                      description: As in an AgentTool.
                      type: boolean
                    inputSchema:
                      description: 'A JSON merge patch of the derived schema: objects merge, null removes, and anything else replaces.'
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    keywords:
                      description: As in an AgentTool.
                      items:
                        maxLength: 64
                        pattern: ^.+$
                        type: string
                      maxItems: 16
                      type: array
                    maxConcurrentCalls:
                      description: As in an AgentTool.
                      maximum: 100000.0
                      minimum: 1.0
                      type: integer
                    name:
                      description: The tool's whole name; the prefix is not added.
                      maxLength: 64
                      pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                      type: string
                    outputSchema:
                      description: Replaces the derived one, which every conversation pays for. {} leaves it out.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    rateLimits:
                      description: As in an AgentTool.
                      items:
                        description: 'A token bucket: it holds `burst` calls and regains `requests` of them evenly over each `period`.'
                        properties:
                          burst:
                            description: 'Calls allowed at once after a quiet spell. Default: `requests`.'
                            maximum: 1000000000.0
                            minimum: 1.0
                            type: integer
                          per:
                            description: 'Who shares a bucket. Caller (default): each caller has one. Tenant: all callers of a tenant share one. Tool: on a tool, all of its tenants share one; on a tenant, each of its tools has one.'
                            enum:
                            - Caller
                            - Tenant
                            - Tool
                            type: string
                          period:
                            description: For example 1s, 1m or 24h.
                            maxLength: 32
                            pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                            type: string
                          requests:
                            description: Calls allowed in each period.
                            maximum: 1000000000.0
                            minimum: 1.0
                            type: integer
                        required:
                        - period
                        - requests
                        type: object
                      maxItems: 8
                      type: array
                    response:
                      description: As in an AgentTool.
                      properties:
                        error:
                          description: For a service that reports failure inside a 2xx answer.
                          properties:
                            message:
                              description: 'A JSON Pointer to the service''s own explanation. Default: the whole answer.'
                              maxLength: 256
                              pattern: ^(/([^~/]|~[01])*)+$
                              type: string
                            when:
                              description: CEL over `body`, the answer's JSON, that yields true for a failure.
                              maxLength: 1024
                              pattern: \S
                              type: string
                          required:
                          - when
                          type: object
                        maxSize:
                          description: 'The largest answer to pass on, after decompression: for example 256Ki. Default 1Mi; at most 16Mi.'
                          maxLength: 12
                          pattern: ^[1-9][0-9]{0,8}(Ki|Mi|k|M)?$
                          type: string
                        redact:
                          description: JSONPath (RFC 9535) of values to hide, in errors too. An answer that is not JSON is then withheld.
                          items:
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          maxItems: 32
                          type: array
                        select:
                          description: A JSON Pointer to the part of a successful answer to pass on.
                          maxLength: 256
                          pattern: ^(/([^~/]|~[01])*)+$
                          type: string
                      type: object
                    risk:
                      description: As in an AgentTool.
                      enum:
                      - Read
                      - Write
                      - Destructive
                      type: string
                    rules:
                      description: As in an AgentTool.
                      items:
                        properties:
                          expression:
                            description: CEL that must yield true. Any error, such as a missing claim, refuses the call.
                            maxLength: 1024
                            pattern: \S
                            type: string
                          message:
                            description: Told to the model when the rule refuses a call.
                            maxLength: 256
                            pattern: ^.+$
                            type: string
                          mode:
                            description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                            enum:
                            - Enforce
                            - Audit
                            type: string
                          name:
                            description: 'Stands for the rule in audit records and metrics. Default: its place, such as rules[0].'
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - expression
                        type: object
                      maxItems: 16
                      type: array
                    scopes:
                      description: As in an AgentTool.
                      items:
                        maxLength: 256
                        pattern: ^[!#-\[\]-~]+$
                        type: string
                      maxItems: 32
                      type: array
                    tags:
                      description: Replaces the tags that an OpenAPI operation has.
                      items:
                        maxLength: 64
                        pattern: ^.+$
                        type: string
                      maxItems: 16
                      type: array
                    title:
                      description: As in an AgentTool.
                      maxLength: 256
                      pattern: ^.+$
                      type: string
                    version:
                      description: As in an AgentTool.
                      maxLength: 64
                      pattern: ^(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})(-[0-9A-Za-z.-]+)?$
                      type: string
                  type: object
                description: 'Fields that replace the template''s for one tool: by operationId, "METHOD /path", the MCP tool''s name, or the gRPC method''s. A key that ends in * is a pattern for all that start so; a longer one, and then an exact name, is laid over it.'
                maxProperties: 256
                type: object
              prefix:
                description: 'Put before each tool''s name. Default: the Service''s name and _ for names made from operations, else nothing.'
                maxLength: 24
                pattern: ^([A-Za-z][A-Za-z0-9_.-]*)?$
                type: string
              readableNames:
                description: 'Names operations that share an operationId by that id, and gRPC methods without their service. Default: false.'
                type: boolean
              refreshEvery:
                description: How often to look for changes. Default 1m; at least 1s.
                maxLength: 32
                pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                type: string
              service:
                description: The Service in this namespace that the tools call.
                properties:
                  name:
                    description: The Service's name.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  port:
                    description: 'One of the Service''s ports, by number or name. Default: its only TCP port.'
                    maxLength: 63
                    maximum: 65535.0
                    minimum: 1.0
                    x-kubernetes-int-or-string: true
                required:
                - name
                type: object
              template:
                description: AgentTool fields for every derived tool. A mark in a document can add to its scopes and raise its risk.
                properties:
                  approval:
                    description: As in an AgentTool.
                    properties:
                      mode:
                        description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                        enum:
                        - Enforce
                        - Audit
                        type: string
                      name:
                        description: 'Stands for the rule in audit records and metrics. Default: approval.'
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      require:
                        description: Confirm (by the calling person) or Approve (by a second person). It never loosens what the tenant demands.
                        enum:
                        - Confirm
                        - Approve
                        type: string
                      when:
                        description: 'CEL over `caller` and `arguments`, such as: arguments.amount > 100. One that ends in an error applies too. Default: every call.'
                        maxLength: 1024
                        pattern: \S
                        type: string
                    required:
                    - require
                    type: object
                  approverScope:
                    description: As in an AgentTool.
                    maxLength: 256
                    pattern: ^[!#-\[\]-~]+$
                    type: string
                  audit:
                    description: As in an AgentTool.
                    properties:
                      arguments:
                        description: Records the arguments themselves, beside their keyed digest.
                        type: boolean
                    required:
                    - arguments
                    type: object
                  backend:
                    description: How the Service is called. The template's host and tls also apply to discovery.
                    properties:
                      auth:
                        description: As in an AgentTool.
                        properties:
                          callerHeader:
                            description: 'For Secret: names the caller to a service that lets its key act as a user.'
                            properties:
                              claim:
                                description: 'The claim that holds the user''s name; its issuer''s subjectPrefix is put before it. A caller without it is refused. Use one that users cannot edit. Default: sub.'
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                              name:
                                description: The header, such as Sudo.
                                maxLength: 64
                                pattern: ^[A-Za-z0-9_-]+$
                                type: string
                            required:
                            - name
                            type: object
                          exchange:
                            description: For Exchange.
                            properties:
                              audience:
                                description: The audience to ask for. The tenant's tokenExchange must allow this namespace to use it.
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                            required:
                            - audience
                            type: object
                          mode:
                            description: 'Assertion (default): a short-lived JWT, signed by the gateway, that names the caller. Exchange: a token for the caller from the identity provider. Passthrough: the caller''s own token. Secret: an API key. None: nothing. At a destination also ClientCredentials: the gateway''s own token; and User: that of the caller''s linked account.'
                            enum:
                            - Assertion
                            - Exchange
                            - Passthrough
                            - Secret
                            - None
                            - ClientCredentials
                            - User
                            type: string
                          secret:
                            description: 'For Secret: a Secret in this namespace with the label toolberth.dev/credential: "true".'
                            properties:
                              header:
                                description: 'The header to send it in. Default: Authorization.'
                                maxLength: 64
                                pattern: ^[A-Za-z0-9_-]+$
                                type: string
                              key:
                                description: The key within the Secret's data.
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                              prefix:
                                description: 'Put before it. Default: "Bearer " for Authorization, and otherwise nothing.'
                                maxLength: 64
                                pattern: ^[ -~]*$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: 'exchange and mode: Exchange go together'
                          rule: has(self.exchange) == (has(self.mode) && self.mode == 'Exchange')
                        - message: 'secret and mode: Secret go together'
                          rule: has(self.secret) == (has(self.mode) && self.mode == 'Secret')
                        - message: 'callerHeader needs mode: Secret'
                          rule: '!has(self.callerHeader) || has(self.secret)'
                      host:
                        description: As in an AgentTool.
                        maxLength: 260
                        pattern: ^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?$
                        type: string
                      http:
                        description: For tools from OpenAPI.
                        properties:
                          poll:
                            description: As in an AgentTool.
                            type: boolean
                        type: object
                      mcp:
                        description: For tools of an MCP server.
                        properties:
                          stateless:
                            description: As in an AgentTool.
                            type: boolean
                        type: object
                      timeout:
                        description: As in an AgentTool.
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                        type: string
                      tls:
                        description: As in an AgentTool.
                        properties:
                          caSecret:
                            description: 'The only certificate authorities to trust, in PEM. Default: the public ones.'
                            properties:
                              key:
                                description: The key within the Secret's data.
                                maxLength: 256
                                pattern: ^.+$
                                type: string
                              name:
                                description: The Secret's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                    type: object
                  deduplicate:
                    description: As in an AgentTool.
                    properties:
                      window:
                        description: How long a caller's identical call is not run, and is told the first one's outcome. With 0s, not even a retry is suppressed. At most 24h.
                        maxLength: 32
                        pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                        type: string
                    required:
                    - window
                    type: object
                  deprecation:
                    description: As in an AgentTool.
                    properties:
                      message:
                        description: Told to the model, in the description and with each result.
                        maxLength: 256
                        pattern: ^.+$
                        type: string
                      replacedBy:
                        description: The published name of the tool to use instead.
                        maxLength: 64
                        pattern: ^[A-Za-z][A-Za-z0-9_.-]*$
                        type: string
                      sunset:
                        description: From this time on, such as 2027-06-30T00:00:00Z, the tool is neither listed nor run.
                        maxLength: 40
                        pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                        type: string
                    type: object
                  enabled:
                    description: As in an AgentTool.
                    type: boolean
                  fixedArguments:
                    additionalProperties:
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        claim:
                          description: A claim of the caller's token, by name or JSON Pointer. A caller without it is refused.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        value:
                          description: Any JSON value.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    description: As in an AgentTool.
                    maxProperties: 32
                    type: object
                  idempotent:
                    description: As in an AgentTool.
                    type: boolean
                  keywords:
                    description: As in an AgentTool.
                    items:
                      maxLength: 64
                      pattern: ^.+$
                      type: string
                    maxItems: 16
                    type: array
                  maxConcurrentCalls:
                    description: As in an AgentTool.
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  outputSchema:
                    description: Replaces the derived one, which every conversation pays for. {} leaves it out.
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-preserve-unknown-fields: true
                  rateLimits:
                    description: As in an AgentTool.
                    items:
                      description: 'A token bucket: it holds `burst` calls and regains `requests` of them evenly over each `period`.'
                      properties:
                        burst:
                          description: 'Calls allowed at once after a quiet spell. Default: `requests`.'
                          maximum: 1000000000.0
                          minimum: 1.0
                          type: integer
                        per:
                          description: 'Who shares a bucket. Caller (default): each caller has one. Tenant: all callers of a tenant share one. Tool: on a tool, all of its tenants share one; on a tenant, each of its tools has one.'
                          enum:
                          - Caller
                          - Tenant
                          - Tool
                          type: string
                        period:
                          description: For example 1s, 1m or 24h.
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(ms|s|m|h)){1,4}$
                          type: string
                        requests:
                          description: Calls allowed in each period.
                          maximum: 1000000000.0
                          minimum: 1.0
                          type: integer
                      required:
                      - period
                      - requests
                      type: object
                    maxItems: 8
                    type: array
                  response:
                    description: As in an AgentTool.
                    properties:
                      error:
                        description: For a service that reports failure inside a 2xx answer.
                        properties:
                          message:
                            description: 'A JSON Pointer to the service''s own explanation. Default: the whole answer.'
                            maxLength: 256
                            pattern: ^(/([^~/]|~[01])*)+$
                            type: string
                          when:
                            description: CEL over `body`, the answer's JSON, that yields true for a failure.
                            maxLength: 1024
                            pattern: \S
                            type: string
                        required:
                        - when
                        type: object
                      maxSize:
                        description: 'The largest answer to pass on, after decompression: for example 256Ki. Default 1Mi; at most 16Mi.'
                        maxLength: 12
                        pattern: ^[1-9][0-9]{0,8}(Ki|Mi|k|M)?$
                        type: string
                      redact:
                        description: JSONPath (RFC 9535) of values to hide, in errors too. An answer that is not JSON is then withheld.
                        items:
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        maxItems: 32
                        type: array
                      select:
                        description: A JSON Pointer to the part of a successful answer to pass on.
                        maxLength: 256
                        pattern: ^(/([^~/]|~[01])*)+$
                        type: string
                    type: object
                  risk:
                    description: As in an AgentTool.
                    enum:
                    - Read
                    - Write
                    - Destructive
                    type: string
                  rules:
                    description: As in an AgentTool.
                    items:
                      properties:
                        expression:
                          description: CEL that must yield true. Any error, such as a missing claim, refuses the call.
                          maxLength: 1024
                          pattern: \S
                          type: string
                        message:
                          description: Told to the model when the rule refuses a call.
                          maxLength: 256
                          pattern: ^.+$
                          type: string
                        mode:
                          description: Enforce (default), or Audit, which changes nothing for the caller and records what would have happened.
                          enum:
                          - Enforce
                          - Audit
                          type: string
                        name:
                          description: 'Stands for the rule in audit records and metrics. Default: its place, such as rules[0].'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - expression
                      type: object
                    maxItems: 16
                    type: array
                  scopes:
                    description: As in an AgentTool.
                    items:
                      maxLength: 256
                      pattern: ^[!#-\[\]-~]+$
                      type: string
                    maxItems: 32
                    type: array
                  tags:
                    description: Replaces the tags that an OpenAPI operation has.
                    items:
                      maxLength: 64
                      pattern: ^.+$
                      type: string
                    maxItems: 16
                    type: array
                  version:
                    description: As in an AgentTool.
                    maxLength: 64
                    pattern: ^(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})\.(0|[1-9][0-9]{0,8})(-[0-9A-Za-z.-]+)?$
                    type: string
                type: object
              tenants:
                description: The AgentTenants to publish in. Each must admit this namespace.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
            required:
            - tenants
            type: object
            x-kubernetes-validations:
            - message: set one of openapi, mcp and grpc
              rule: '[has(self.openapi), has(self.mcp), has(self.grpc)].exists_one(given, given)'
            - message: grpc or mcp needs include
              rule: has(self.openapi) || (has(self.include) && size(self.include) > 0)
            - message: set one of service and destination
              rule: has(self.service) != has(self.destination)
          status:
            default:
              observedGeneration: -1
            description: What the operator made of the set.
            properties:
              conditions:
                description: Accepted, ResolvedRefs, Programmed and their summary, Ready.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              held:
                description: Changes that wait for the set's owner.
                items:
                  properties:
                    digest:
                      description: The acceptDigest that would publish the change.
                      type: string
                    operation:
                      description: Its key in include and overrides.
                      type: string
                    reason:
                      description: Why, and what to do.
                      type: string
                  type: object
                type: array
              listBytes:
                description: About how much they add to a client's list of tools.
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              published:
                description: The operations that have an AgentTool.
                items:
                  properties:
                    digest:
                      description: Of a pinned definition, for acceptDigest.
                      type: string
                    name:
                      description: The tool's name.
                      type: string
                    operation:
                      description: Its key in include and overrides.
                      type: string
                    resource:
                      description: The AgentTool.
                      type: string
                  type: object
                type: array
              skipped:
                description: Chosen operations that cannot be served.
                items:
                  properties:
                    digest:
                      description: The acceptDigest that would publish the change.
                      type: string
                    operation:
                      description: Its key in include and overrides.
                      type: string
                    reason:
                      description: Why, and what to do.
                      type: string
                  type: object
                type: array
              tools:
                description: How many tools are published.
                minimum: 0.0
                type: integer
              warnings:
                description: Things that work, but deserve a look.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AgentToolSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: agentblocks.toolberth.dev
spec:
  group: toolberth.dev
  names:
    kind: AgentBlock
    plural: agentblocks
    singular: agentblock
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.blocks
      name: Blocks
      type: string
    - jsonPath: .status.until
      name: Until
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Why
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An AgentBlock stops callers, applications or tools at once, whatever the other resources say.
        properties:
          spec:
            description: A call is blocked if every field that is given matches, and within a list, any one entry. A block that names no tools, namespaces or risk shuts its callers out altogether.
            properties:
              callers:
                description: Callers by subject, as the audit trail shows it, or by their email or preferred_username, in any letter case.
                items:
                  maxLength: 256
                  pattern: ^.+$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              clients:
                description: Applications by client id, as the audit trail shows it.
                items:
                  maxLength: 512
                  pattern: ^.+$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              minRisk:
                description: 'Tools of at least this risk: Read, Write or Destructive.'
                enum:
                - Read
                - Write
                - Destructive
                type: string
              namespaces:
                description: Tools from one of these namespaces.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              reason:
                description: For the audit trail. The caller is not told it.
                maxLength: 256
                pattern: ^.+$
                type: string
              tenants:
                description: The tenants in which it applies. "*" is all of them.
                items:
                  maxLength: 63
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              tools:
                description: Tools by name, with all of their versions. A * may end a name.
                items:
                  maxLength: 72
                  pattern: ^[A-Za-z][A-Za-z0-9_.-]*\*?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              until:
                description: 'When it ends by itself, such as 2030-01-01T08:00:00Z. Default: when it is deleted.'
                maxLength: 40
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                type: string
            required:
            - tenants
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the operator made of the block.
            properties:
              blocks:
                description: What is in force, in words. Absent once it has ended.
                type: string
              conditions:
                description: Accepted, ResolvedRefs, Programmed and their summary, Ready.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastValidSpec:
                description: The last valid spec, as JSON. It stays in force while an edit is faulty.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              until:
                description: 'When that ends: a time, or "deleted".'
                type: string
              warnings:
                description: Parts that may stop nobody.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AgentBlock
        type: object
    served: true
    storage: true
    subresources:
      status: {}
