# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: routepolicies.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: RoutePolicy
    plural: routepolicies
    singular: routepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRefs[0].name
      name: Target
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Sign-in, limits and other policies for a Gateway, a listener, a route or a rule.
        properties:
          spec:
            description: What a RoutePolicy applies to, and its policies.
            properties:
              basicAuth:
                description: Asks for a user's name and password. Requests without the right ones get 401.
                properties:
                  keysAreUsers:
                    description: >-
                      Whether each key of the Secret is a user's name instead, with the hash as its
                      value.
                    type: boolean
                  realm:
                    description: "The realm that a browser shows. Absent: Restricted."
                    type: string
                  secretName:
                    description: The Secret in this namespace whose key `auth` holds what htpasswd writes.
                    type: string
                required:
                - secretName
                type: object
              binding:
                description: >-
                  Whether the guards, rateLimits and maxBodySize hold whatever a more specific
                  policy says. That policy's own then hold as well.
                type: boolean
              clientCertificate:
                description: >-
                  Asks for a certificate that the Gateway's `tls.frontend` trusts. Other clients
                  get 400.
                properties:
                  errorURL:
                    description: The URL to which a client is redirected in place of the 400.
                    type: string
                  forward:
                    description: Whether the backend gets the certificate itself, in the header ssl-client-cert.
                    type: boolean
                  mode:
                    description: >-
                      Required (the default), Optional (a client may have none, but no untrusted one)
                      or Unverified (any passes).
                    enum:
                    - Required
                    - Optional
                    - Unverified
                    type: string
                  subjectPattern:
                    description: >-
                      A regular expression that the whole subject must match, such as
                      `CN=billing(,.*)?`. Other clients get 403.
                    type: string
                type: object
              compression:
                description: Compresses answers for the clients that accept it.
                properties:
                  contentTypes:
                    description: "The media types to compress. Absent: HTML, CSS, JavaScript, JSON, XML, SVG and plain text."
                    items:
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                  encodings:
                    description: "Some of br, gzip and zstd, the preferred one first. Absent: br and gzip."
                    items:
                      type: string
                    maxItems: 3
                    minItems: 1
                    type: array
                type: object
              disable:
                description: >-
                  The fields of less specific policies that do not apply here, unless they are
                  binding.
                items:
                  enum:
                  - sourceRanges
                  - clientCertificate
                  - jwt
                  - basicAuth
                  - externalAuth
                  - rateLimits
                  - maxBodySize
                  - timeouts
                  - retry
                  - compression
                  - hsts
                  - requestHeaders
                  - responseHeaders
                  - errorPages
                  - wwwRedirect
                  type: string
                maxItems: 32
                type: array
              errorPages:
                description: Replaces the body of errors with a page from a Service.
                properties:
                  codes:
                    description: The statuses whose answers are replaced, from 300 to 599.
                    items:
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    maxItems: 300
                    minItems: 1
                    type: array
                  path:
                    description: "The path to ask for, in which `${status}` stands for the status. Absent: /."
                    type: string
                  port:
                    description: "The Service's port. Absent: its first."
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  serviceName:
                    description: The Service in this namespace that has the pages.
                    type: string
                  usePageStatus:
                    description: Whether the client gets the page's status in place of the original one.
                    type: boolean
                required:
                - codes
                - serviceName
                type: object
              externalAuth:
                description: Asks an auth server about each request.
                properties:
                  alwaysSetCookie:
                    description: Whether the auth server's cookies are passed on with an error too.
                    type: boolean
                  caCertificateRef:
                    description: "The object whose ca.crt is trusted for an https URL. Absent: the public authorities for an outside name, and any certificate for a Service."
                    properties:
                      kind:
                        description: The object's kind.
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        description: The object's name.
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  headers:
                    additionalProperties:
                      type: string
                    description: Further headers to ask with.
                    type: object
                  identityHeaders:
                    description: >-
                      The headers to copy from the answer to the request. Those that a client has
                      sent are removed.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  method:
                    description: "The method to ask with. Absent: GET."
                    type: string
                  signInURL:
                    description: The URL to which a client is redirected in place of a 401.
                    type: string
                  url:
                    description: >-
                      The URL to ask. Its host is NAME.NAMESPACE.svc, or an outside name that the
                      cluster's admin allows.
                    type: string
                required:
                - url
                type: object
              hsts:
                description: Sends Strict-Transport-Security with the answers over HTTPS.
                properties:
                  includeSubdomains:
                    description: Whether that holds for all names below the host too.
                    type: boolean
                  maxAgeSeconds:
                    description: "For how many seconds a browser uses only HTTPS. Absent: a year."
                    maximum: 4294967295
                    minimum: 0.0
                    type: integer
                  preload:
                    description: Whether the host may be put on browsers' own lists.
                    type: boolean
                type: object
              jwt:
                description: Asks for a JSON Web Token. Requests without a valid one get 401.
                properties:
                  claimHeaders:
                    additionalProperties:
                      type: string
                    description: >-
                      The claim to pass to the backend in each of some headers. Those that a client
                      has sent are removed.
                    type: object
                  cookie:
                    description: A cookie that holds the token if the header is missing.
                    type: string
                  header:
                    description: "The header that holds the token alone. Absent: Authorization, after `Bearer`."
                    type: string
                  issuers:
                    description: Whose tokens are accepted.
                    items:
                      description: >-
                        One issuer of tokens. With neither keySetURL nor keySetRef, its keys are found
                        by OpenID Connect's discovery.
                      properties:
                        audiences:
                          description: >-
                            The claim `aud` must have one of these values. `*` accepts a token that is
                            meant for anyone.
                          items:
                            type: string
                          maxItems: 32
                          minItems: 1
                          type: array
                        caCertificateRef:
                          description: "The object whose ca.crt is trusted for the fetch. Absent: the public authorities."
                          properties:
                            kind:
                              description: The object's kind.
                              enum:
                              - ConfigMap
                              - Secret
                              type: string
                            name:
                              description: The object's name.
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        issuer:
                          description: The value of the claim `iss`.
                          type: string
                        keySetRef:
                          description: The object that holds the key set, under jwks.json.
                          properties:
                            kind:
                              description: The object's kind.
                              enum:
                              - ConfigMap
                              - Secret
                              type: string
                            name:
                              description: The object's name.
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        keySetURL:
                          description: The URL from which the agent fetches the key set.
                          type: string
                      required:
                      - audiences
                      - issuer
                      type: object
                    maxItems: 8
                    minItems: 1
                    type: array
                  requiredClaims:
                    description: What a token must claim, all of it. Other tokens get 403.
                    items:
                      description: A condition on a claim.
                      properties:
                        name:
                          description: The claim's name. If no claim has this name, its dots lead into nested objects.
                          type: string
                        values:
                          description: "The claim must be one of these values, or a list with one of them. Absent: it must only exist."
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                required:
                - issuers
                type: object
              maxBodySize:
                description: "The largest body of a request, such as 10Mi. K, M and G count in 1,024s too. A larger one gets 413. \"0\": no limit."
                pattern: ^[0-9]{1,15} ?([KMGkmg]i?)?[Bb]?$
                type: string
              rateLimits:
                description: >-
                  Rates that a request must be within, all of them. Others get 429. Each Envoy
                  counts by itself.
                items:
                  description: One rate.
                  properties:
                    burst:
                      description: "The most requests that are admitted at once. Absent: as many as `requests`."
                      maximum: 100000000.0
                      minimum: 1.0
                      type: integer
                    by:
                      description: "What is counted apart: each Client's address (the default), each value of a Header, or each Route."
                      enum:
                      - Client
                      - Header
                      - Route
                      type: string
                    exempt:
                      description: The networks whose clients are not counted.
                      items:
                        type: string
                      maxItems: 1000
                      type: array
                    header:
                      description: "The header to count by, which implies `by: Header`. Requests without it are counted by their client's address."
                      type: string
                    per:
                      description: "The period, in whole seconds up to 24h. Absent: 1s."
                      pattern: ^([0-9]{1,5}(d|h|m|s)){1,4}$
                      type: string
                    requests:
                      description: The requests that are admitted in each period.
                      maximum: 100000000.0
                      minimum: 1.0
                      type: integer
                  required:
                  - requests
                  type: object
                maxItems: 4
                type: array
              requestHeaders:
                description: >-
                  Changes to the headers of requests. For each header, the most specific change
                  applies.
                properties:
                  add:
                    additionalProperties:
                      type: string
                    description: Headers to add a value to.
                    type: object
                  remove:
                    description: Headers to remove.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  set:
                    additionalProperties:
                      type: string
                    description: Headers to replace, with their new values.
                    type: object
                type: object
              responseHeaders:
                description: >-
                  Changes to the headers of answers. For each header, the most specific change
                  applies.
                properties:
                  add:
                    additionalProperties:
                      type: string
                    description: Headers to add a value to.
                    type: object
                  remove:
                    description: Headers to remove.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  set:
                    additionalProperties:
                      type: string
                    description: Headers to replace, with their new values.
                    type: object
                type: object
              retry:
                description: When to try a request again. A rule's own `retry` comes first.
                properties:
                  attempts:
                    description: "The most retries, for failed connections too. Absent: 1."
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  backoff:
                    description: How long the first retry waits on average.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  codes:
                    description: The statuses that cause a retry.
                    items:
                      maximum: 4294967295
                      minimum: 0.0
                      type: integer
                    maxItems: 256
                    type: array
                  nonIdempotent:
                    description: >-
                      Whether those statuses cause a retry of a POST or PATCH too, which may then run
                      twice.
                    type: boolean
                type: object
              sourceRanges:
                description: The client addresses that are admitted. Others get 403.
                properties:
                  allow:
                    description: "The networks to admit. Absent: all."
                    items:
                      type: string
                    maxItems: 1000
                    minItems: 1
                    type: array
                  deny:
                    description: The networks to refuse, even within `allow`.
                    items:
                      type: string
                    maxItems: 1000
                    type: array
                type: object
              targetRefs:
                description: The objects in this namespace that the policy applies to.
                items:
                  description: An object of Gateway API, or a part of one.
                  properties:
                    group:
                      description: "The object's API group. Absent: gateway.networking.k8s.io, which is the only one."
                      enum:
                      - gateway.networking.k8s.io
                      type: string
                    kind:
                      description: The object's kind.
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      description: "The name of one listener or rule. Absent: all of them."
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 16
                minItems: 1
                type: array
              timeouts:
                description: Time limits. A rule's own `timeouts` come first.
                properties:
                  backendRequest:
                    description: The time for each attempt at a backend.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  idle:
                    description: The time for which an exchange may be silent in both directions.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                  request:
                    description: The time for the whole exchange.
                    pattern: ^([0-9]{1,5}(h|m|s|ms)){1,4}$
                    type: string
                type: object
              wwwRedirect:
                description: >-
                  Whether www.NAME redirects to each of a route's hostnames, or NAME to a
                  hostname that starts with www.
                type: boolean
            required:
            - targetRefs
            type: object
          status:
            description: Whether a RoutePolicy is in force, as Gateway API has policies say it.
            properties:
              ancestors:
                default: []
                description: >-
                  One entry for each Gateway through which a target is served, and one for each
                  target that is not found.
                items:
                  description: The policy's status under one Gateway.
                  properties:
                    ancestorRef:
                      additionalProperties:
                        type: string
                      description: "The Gateway, or the target that is not found: its group, kind, namespace and name."
                      type: object
                    conditions:
                      description: "Accepted: whether all of the policy is in force. ResolvedRefs: whether all that it names can be used."
                      items:
                        description: >-
                          Condition contains details for one aspect of the current state of this API
                          Resource.
                        properties:
                          lastTransitionTime:
                            description: >-
                              lastTransitionTime is the last time the condition transitioned from one status
                              to another. This should be when the underlying condition changed. If that is not
                              known, then using the time when the API field changed is acceptable.
                            format: date-time
                            type: string
                          message:
                            description: >-
                              message is a human readable message indicating details about the transition.
                              This may be an empty string.
                            type: string
                          observedGeneration:
                            description: >-
                              observedGeneration represents the .metadata.generation that the condition was
                              set based upon. For instance, if .metadata.generation is currently 12, but the
                              .status.conditions[x].observedGeneration is 9, the condition is out of date with
                              respect to the current state of the instance.
                            format: int64
                            type: integer
                          reason:
                            description: >-
                              reason contains a programmatic identifier indicating the reason for the
                              condition's last transition. Producers of specific condition types may define expected
                              values and meanings for this field, and whether the values are considered a
                              guaranteed API. The value should be a CamelCase string. This field may not be empty.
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
                      x-kubernetes-list-map-keys:
                      - type
                      x-kubernetes-list-type: map
                    controllerName:
                      description: The controller that has written this entry.
                      type: string
                  required:
                  - ancestorRef
                  - conditions
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        title: RoutePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
