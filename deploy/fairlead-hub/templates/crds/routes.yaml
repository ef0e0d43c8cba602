# Generated from api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false
    helm.sh/resource-policy: keep
  name: routes.fairlead.dev
spec:
  group: fairlead.dev
  names:
    categories:
    - fairlead
    kind: Route
    plural: routes
    singular: route
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.origin.kind
      name: Kind
      type: string
    - jsonPath: .spec.origin.namespace
      name: Origin-Namespace
      type: string
    - jsonPath: .spec.origin.name
      name: Origin
      type: string
    - jsonPath: .spec.attachments[0].loadBalancer
      name: LoadBalancer
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A route that a tenant has attached to its load balancers. The hub writes it;
          edit its origin instead.
        properties:
          spec:
            default: {}
            description: "Rules, and the servers that they are attached to. A request is tried against the routes of its server whose hostname fits best, then against those that fit less well. That goes by the routes' own hostnames, also where those are wider than the server's. Among those, the order is: an exact path, a regular expression, the longest prefix; a method; the most headers; the most query parameters; the oldest route; its namespace and name; the first rule. Fallback rules come last of all. A rule with source ranges also goes before every regular expression that is no more specific than it is."
            properties:
              attachments:
                description: The servers that the route is attached to.
                items:
                  description: >-
                    One server that a route is attached to. An attachment to a server that does not
                    exist has no effect.
                  properties:
                    hostnames:
                      description: "The route's hostnames, each a name or `*.` and a suffix. It serves them as far as they lie within the server's. None: all of the server's."
                      items:
                        type: string
                      type: array
                    loadBalancer:
                      description: The name of the load balancer.
                      type: string
                    port:
                      description: The listener's port.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    ruleSet:
                      description: >-
                        The number of the rules that apply here. Servers with different policies have
                        different sets of rules.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    server:
                      description: The server's hostname. Empty where the listener has shared routes.
                      type: string
                    stream:
                      description: >-
                        Where the connections for these hostnames go, in place of the route's stream.
                        No rule applies by this attachment.
                      items:
                        description: A part of some traffic, and where it goes.
                        properties:
                          destination:
                            description: "The name of one of the route's destinations. Empty: requests get `status`, and connections are closed."
                            type: string
                          persistence:
                            description: "The sessions of this destination's requests, unless the rule has a filter for them. Absent: it has none."
                            properties:
                              cookieDomain:
                                description: "The cookie's Domain. Empty: none."
                                type: string
                              cookiePath:
                                description: "The cookie's Path. Empty: `/`."
                                type: string
                              inHeader:
                                description: Whether the session is in a header that the client repeats, and not in a cookie.
                                type: boolean
                              lifetimeSeconds:
                                description: "After how many seconds a session ends, however it is used. Zero: never."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              name:
                                description: >-
                                  The name of the cookie that holds the session, or of the header, which is in
                                  lower case.
                                type: string
                              permanent:
                                description: >-
                                  Whether the cookie has the lifetime as its Max-Age, and so outlives the
                                  browser's session.
                                type: boolean
                              sameSite:
                                description: "The cookie's SameSite: `Strict`, `Lax` or `None`. Empty: none."
                                type: string
                              scope:
                                description: >-
                                  What the sessions belong to. A client has one session for each scope, also
                                  where scopes share a name.
                                type: string
                              secure:
                                description: Whether the cookie is Secure in an answer without TLS too.
                                type: boolean
                            type: object
                          requestHeaders:
                            description: Changes to the request's headers, after the rule's.
                            properties:
                              add:
                                additionalProperties:
                                  type: string
                                description: Headers to add a value to.
                                type: object
                                x-kubernetes-map-type: atomic
                              remove:
                                description: Headers to remove.
                                items:
                                  type: string
                                type: array
                              set:
                                additionalProperties:
                                  type: string
                                description: Headers to replace, with their new values.
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          responseHeaders:
                            description: Changes to the response's headers.
                            properties:
                              add:
                                additionalProperties:
                                  type: string
                                description: Headers to add a value to.
                                type: object
                                x-kubernetes-map-type: atomic
                              remove:
                                description: Headers to remove.
                                items:
                                  type: string
                                type: array
                              set:
                                additionalProperties:
                                  type: string
                                description: Headers to replace, with their new values.
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          rewriteHost:
                            description: The Host to send to the backend, in place of the rule's.
                            type: string
                          rewritePath:
                            description: The path to send to the backend, in place of the rule's.
                            properties:
                              prefix:
                                description: >-
                                  Whether the new text replaces only the prefix that matched. Every match of the
                                  rule is then a prefix.
                                type: boolean
                              value:
                                description: The new text, which starts with `/`.
                                type: string
                            type: object
                          status:
                            description: "The status to answer with if the entry names no destination: 400, 500, 502 or 503. Zero: 500."
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          weight:
                            description: The entry's weight among the others in its list, from 1.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                  type: object
                type: array
              created:
                description: When the origin was created, in seconds since 1970.
                pattern: ^[0-9]{1,19}$
                type: string
              destinations:
                description: Everything that the route's rules and its stream send to.
                items:
                  description: >-
                    One port of a Service, and how to speak to it. Destinations of one tenant that
                    are equal but for their placements have the same connections, limits and health,
                    and use the nodes of all those placements.
                  properties:
                    backends:
                      description: The destination's backends. If none of them has a node, requests get 503.
                      items:
                        description: One place that a listener or a destination sends to.
                        properties:
                          export:
                            description: >-
                              A port that a tenant exports. The hub resolves it, and leaves it out unless it
                              is offered to this tenant.
                            properties:
                              exporter:
                                description: >-
                                  The exporting Tenant. Empty for the audience Management, whose exporter is the
                                  tenant itself.
                                type: string
                              name:
                                description: The name that the Service is exported as.
                                type: string
                              namespace:
                                description: The namespace that the Service is exported in.
                                type: string
                              port:
                                description: >-
                                  The exported port. Its protocol is that of the listener, or TCP for a
                                  destination.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                            type: object
                          nodePort:
                            description: A NodePort of the tenant's own nodes.
                            properties:
                              families:
                                description: The families in which the NodePort answers, the preferred one first.
                                items:
                                  enum:
                                  - IPv4
                                  - IPv6
                                  type: string
                                type: array
                              healthCheckPort:
                                description: "The port on which each node says over HTTP whether it holds a ready pod. Zero: there is none. When it is set, every node of the placement is used, since no other node reaches its pods."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              noPods:
                                description: >-
                                  Whether the agent knows that no pod is behind the NodePort. It then gets no
                                  traffic while that agent is connected.
                                type: boolean
                              placement:
                                description: "The nodes to use. Absent: all of them, equally."
                                properties:
                                  nodes:
                                    additionalProperties:
                                      maximum: 4294967295.0
                                      minimum: 0.0
                                      type: integer
                                    description: The weight of each node, from 1, by its name.
                                    type: object
                                    x-kubernetes-map-type: atomic
                                type: object
                              port:
                                description: The NodePort's number.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                            type: object
                          priority:
                            description: >-
                              A backend gets traffic only while those with a lower number are down. The
                              numbers start at 0 and have no gaps.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          tunnel:
                            description: A port of one of the tenant's own Services, reached through its tunnel.
                            properties:
                              namespace:
                                description: The Service's namespace.
                                type: string
                              port:
                                description: >-
                                  The Service's port. Its protocol is that of the listener, or TCP for a
                                  destination.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              service:
                                description: The Service's name.
                                type: string
                            type: object
                          weight:
                            description: The backend's weight among the backends of its priority, from 1.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    hashHeader:
                      description: "The header that a consistent hash is taken of. Empty: the client's address."
                      type: string
                    maxConcurrentRequests:
                      description: "The most requests that each Envoy has open here; more get 503 at once. Zero: no limit."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    name:
                      description: >-
                        The destination's name, as `NAMESPACE/SERVICE/PORT` with an optional
                        `/VARIANT`. Unique within the route.
                      type: string
                    rateLimiter:
                      description: The buckets that Envoy provides in place of backends, for the filter rateLimit.
                      properties:
                        burst:
                          description: The most requests that are admitted at once, from 1.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        periodSeconds:
                          description: The period in seconds, from 1.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        requests:
                          description: The requests that are admitted in each period, from 1.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                      type: object
                    retryBudget:
                      description: "Retries, as a percentage of the open requests, beyond 100 at once. Absent: 20."
                      properties:
                        percent:
                          description: "A percentage of the open requests. Zero: nothing is tried again."
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                      type: object
                    speaks:
                      description: The HTTP version in which requests are sent to the backends.
                      enum:
                      - HTTP1
                      - HTTP2
                      type: string
                    tls:
                      description: "The TLS to open. Absent: none."
                      properties:
                        authorities:
                          description: "The Secret with the authorities to trust. Empty: the system's. While the hub lacks it, requests get 503."
                          type: string
                        clientCertificate:
                          description: "The Secret with the certificate to present. Empty: none."
                          type: string
                        dnsNames:
                          description: DNS names. The certificate must have one of these names, or one of the URIs.
                          items:
                            type: string
                          type: array
                        serverName:
                          description: >-
                            The name to ask for by SNI, which the certificate must have unless other names
                            are listed.
                          type: string
                        unverified:
                          description: >-
                            Whether any certificate will do. The name for SNI may then be empty, and no
                            authorities or other names are set.
                          type: boolean
                        uris:
                          description: URIs. The certificate must have one of these URIs, or one of the DNS names.
                          items:
                            type: string
                          type: array
                      type: object
                    tokenVerifier:
                      description: The verifier that Envoy provides in place of backends, for the filter jwt.
                      properties:
                        claimHeaders:
                          additionalProperties:
                            type: string
                          description: The claim to pass on in each of some headers, whose names are in lower case.
                          type: object
                          x-kubernetes-map-type: atomic
                        issuers:
                          description: Whose tokens are accepted.
                          items:
                            description: One issuer of tokens.
                            properties:
                              audiences:
                                description: "The claim `aud` must have one of these values. None: any."
                                items:
                                  type: string
                                type: array
                              keySet:
                                description: >-
                                  The Secret with the issuer's key set. While the hub lacks it, the issuer's
                                  tokens are refused.
                                type: string
                              name:
                                description: The value of the claim `iss`.
                                type: string
                            type: object
                          type: array
                        requiredClaims:
                          description: What a token must claim. Other tokens get 403.
                          items:
                            description: A condition on a claim.
                            properties:
                              name:
                                description: The claim's name. If no claim has this name, its dots lead into nested objects.
                                type: string
                              values:
                                description: "The claim must be one of these values, or a list with one of them. None: it must only exist."
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                      type: object
                    upgradesTo:
                      description: "Another of the route's destinations, which gets the requests that ask for an upgrade. Empty: this one does."
                      type: string
                    upstream:
                      description: How the backends are chosen and checked.
                      properties:
                        algorithm:
                          description: How a node or a pod is chosen. Client affinity overrides it with SourceHash.
                          enum:
                          - RoundRobin
                          - LeastConnections
                          - Random
                          - SourceHash
                          type: string
                        healthCheck:
                          description: An active check of each NodePort or pod. TCP only.
                          properties:
                            httpPath:
                              description: "The path that must answer a GET with a status from 200 to 399. Empty: the port must accept a connection."
                              type: string
                            intervalSeconds:
                              description: "Seconds between checks. Zero: 5."
                              maximum: 4294967295.0
                              minimum: 0.0
                              type: integer
                          type: object
                        proxyProtocol:
                          description: The header that tells the backend the client's address. TCP only.
                          enum:
                          - "Off"
                          - V1
                          - V2
                          type: string
                      type: object
                  type: object
                type: array
              names:
                description: >-
                  What the route asks of the hub's DNS and its issuer, beyond records for its own
                  hostnames.
                properties:
                  certificates:
                    description: >-
                      Hostnames that should each have a certificate. A server names it as `issued-`,
                      the hostname and a hash.
                    items:
                      type: string
                    type: array
                  onlyListedRecords:
                    description: >-
                      Whether only the hostnames in `records` get a record. On a load balancer, this
                      holds for its routes too.
                    type: boolean
                  records:
                    description: >-
                      Hostnames that should lead to the load balancer, or to those of the route. A
                      route's own hostnames need no entry.
                    items:
                      type: string
                    type: array
                type: object
              origin:
                description: The tenant's object that this route was made from.
                properties:
                  kind:
                    description: The object's kind, such as Service.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace.
                    type: string
                  uid:
                    description: The object's UID, which tells it from an earlier object of the same name.
                    type: string
                type: object
              rules:
                description: The rules for HTTP and HTTPS servers.
                items:
                  description: What happens to the requests that match.
                  properties:
                    attemptTimeoutMillis:
                      description: "Milliseconds for each attempt at a backend. Zero: no limit."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    body:
                      description: The text to answer with, beside `status`.
                      type: string
                    cases:
                      description: >-
                        Cases to try in order, before the rule's own action. The first that holds
                        decides where a request goes.
                      items:
                        description: >-
                          Some of a rule's requests, and where they go. It does not affect the rule's
                          place in the order.
                        properties:
                          headers:
                            description: Conditions on headers, besides the rule's.
                            items:
                              description: A condition on a header or a query parameter.
                              properties:
                                name:
                                  description: The name of the header or parameter. `host` is the request's Host, with no port.
                                  type: string
                                value:
                                  description: "The condition on the field's value. Absent: the request must lack the field."
                                  properties:
                                    mode:
                                      description: How to compare the text with the value.
                                      enum:
                                      - Exact
                                      - Prefix
                                      - Regex
                                      type: string
                                    value:
                                      description: The value to compare the text with.
                                      type: string
                                  type: object
                              type: object
                            type: array
                          path:
                            description: A condition on the path, besides the rule's.
                            properties:
                              mode:
                                description: How to compare the text with the value.
                                enum:
                                - Exact
                                - Prefix
                                - Regex
                                type: string
                              value:
                                description: The value to compare the text with.
                                type: string
                            type: object
                          shares:
                            description: The weighted destinations of the case's requests.
                            items:
                              description: A part of some traffic, and where it goes.
                              properties:
                                destination:
                                  description: "The name of one of the route's destinations. Empty: requests get `status`, and connections are closed."
                                  type: string
                                persistence:
                                  description: "The sessions of this destination's requests, unless the rule has a filter for them. Absent: it has none."
                                  properties:
                                    cookieDomain:
                                      description: "The cookie's Domain. Empty: none."
                                      type: string
                                    cookiePath:
                                      description: "The cookie's Path. Empty: `/`."
                                      type: string
                                    inHeader:
                                      description: Whether the session is in a header that the client repeats, and not in a cookie.
                                      type: boolean
                                    lifetimeSeconds:
                                      description: "After how many seconds a session ends, however it is used. Zero: never."
                                      maximum: 4294967295.0
                                      minimum: 0.0
                                      type: integer
                                    name:
                                      description: >-
                                        The name of the cookie that holds the session, or of the header, which is in
                                        lower case.
                                      type: string
                                    permanent:
                                      description: >-
                                        Whether the cookie has the lifetime as its Max-Age, and so outlives the
                                        browser's session.
                                      type: boolean
                                    sameSite:
                                      description: "The cookie's SameSite: `Strict`, `Lax` or `None`. Empty: none."
                                      type: string
                                    scope:
                                      description: >-
                                        What the sessions belong to. A client has one session for each scope, also
                                        where scopes share a name.
                                      type: string
                                    secure:
                                      description: Whether the cookie is Secure in an answer without TLS too.
                                      type: boolean
                                  type: object
                                requestHeaders:
                                  description: Changes to the request's headers, after the rule's.
                                  properties:
                                    add:
                                      additionalProperties:
                                        type: string
                                      description: Headers to add a value to.
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    remove:
                                      description: Headers to remove.
                                      items:
                                        type: string
                                      type: array
                                    set:
                                      additionalProperties:
                                        type: string
                                      description: Headers to replace, with their new values.
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                responseHeaders:
                                  description: Changes to the response's headers.
                                  properties:
                                    add:
                                      additionalProperties:
                                        type: string
                                      description: Headers to add a value to.
                                      type: object
                                      x-kubernetes-map-type: atomic
                                    remove:
                                      description: Headers to remove.
                                      items:
                                        type: string
                                      type: array
                                    set:
                                      additionalProperties:
                                        type: string
                                      description: Headers to replace, with their new values.
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                rewriteHost:
                                  description: The Host to send to the backend, in place of the rule's.
                                  type: string
                                rewritePath:
                                  description: The path to send to the backend, in place of the rule's.
                                  properties:
                                    prefix:
                                      description: >-
                                        Whether the new text replaces only the prefix that matched. Every match of the
                                        rule is then a prefix.
                                      type: boolean
                                    value:
                                      description: The new text, which starts with `/`.
                                      type: string
                                  type: object
                                status:
                                  description: "The status to answer with if the entry names no destination: 400, 500, 502 or 503. Zero: 500."
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  type: integer
                                weight:
                                  description: The entry's weight among the others in its list, from 1.
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  type: integer
                              type: object
                            type: array
                          status:
                            description: "The status to answer with if the case has no weighted destination. Zero: 500."
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          stripSegments:
                            description: >-
                              How many segments to remove from the start of the path. It excludes the rule's
                              own change of path.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    copies:
                      description: The request mirrors, which get copies of requests.
                      items:
                        description: "A request mirror: a destination that gets copies of requests, whose answers are dropped."
                        properties:
                          destination:
                            description: The name of one of the route's destinations.
                            type: string
                          perMillion:
                            description: How many requests in a million are copied.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          rewriteHost:
                            description: "The Host of the copies. Empty: that of the request."
                            type: string
                        type: object
                      type: array
                    cors:
                      description: Who may call from a browser.
                      properties:
                        credentials:
                          description: Whether a call may carry credentials.
                          type: boolean
                        exposeHeaders:
                          description: Response headers that a script may read, or `*`.
                          items:
                            type: string
                          type: array
                        headers:
                          description: The allowed request headers, or `*`.
                          items:
                            type: string
                          type: array
                        maxAgeSeconds:
                          description: For how many seconds a browser may remember the answer.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        methods:
                          description: The allowed methods, or `*`.
                          items:
                            type: string
                          type: array
                        origins:
                          description: The allowed origins, in which `*` stands for any text.
                          items:
                            type: string
                          type: array
                        singleLabel:
                          description: >-
                            Whether a `*` in an origin stands for exactly one label of a hostname. The
                            origin `*` still stands for any.
                          type: boolean
                      type: object
                    fallback:
                      description: Whether the rule is tried only after every other rule of the server.
                      type: boolean
                    filters:
                      description: >-
                        What a request must pass before it is forwarded, redirected or answered. The
                        hub puts the filters in order. The fields sourceRanges and cors stand for filters
                        too. A rule has at most one of each kind, except for clientCertificate, rateLimit,
                        jwt, basicAuth, authRequest and externalAuth.
                      items:
                        description: One policy of a rule.
                        properties:
                          authRequest:
                            description: Asks a URL about each request.
                            properties:
                              alwaysSetCookie:
                                description: Whether the auth server's cookies are passed on with an error too.
                                type: boolean
                              destination:
                                description: The name of the route's destination that leads to the auth server.
                                type: string
                              headers:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Templates for further headers, whose names are in lower case. The client's own
                                  headers are sent too.
                                type: object
                                x-kubernetes-map-type: atomic
                              host:
                                description: The Host to ask with, as a template.
                                type: string
                              identityHeaders:
                                description: >-
                                  The headers to copy from the answer to the request. Those that a client has
                                  sent are removed.
                                items:
                                  type: string
                                type: array
                              method:
                                description: "The method to ask with. Empty: GET."
                                type: string
                              path:
                                description: The path and the query to ask for, as a template.
                                type: string
                              signInUrl:
                                description: "A template for the URL to which a client is redirected in place of a 401. Empty: none."
                                type: string
                            type: object
                          basicAuth:
                            description: Asks for a password.
                            properties:
                              destination:
                                description: The name of the route's destination that leads to the connectors.
                                type: string
                              file:
                                description: The name under which the connectors have the password file.
                                type: string
                              realm:
                                description: The realm that a browser shows.
                                type: string
                            type: object
                          bodyLimit:
                            description: Limits the size of a request's body.
                            properties:
                              bytes:
                                description: The most bytes, from 1.
                                pattern: ^[0-9]{1,19}$
                                type: string
                            type: object
                          clientCertificate:
                            description: Asks for a client certificate.
                            properties:
                              authorities:
                                description: "The Secret with the authorities that the connection's server must trust. Empty: whichever it trusts."
                                type: string
                              errorUrl:
                                description: "The URL to which a client is redirected in place of the 400. Empty: none."
                                type: string
                              forward:
                                description: Whether the backend gets the certificate itself, in the header ssl-client-cert.
                                type: boolean
                              mode:
                                description: What is asked of a client.
                                enum:
                                - Required
                                - Optional
                                - Unverified
                                type: string
                              subjectPattern:
                                description: "A regular expression that the whole subject must match. Other clients get 403. Empty: any subject."
                                type: string
                            type: object
                          compression:
                            description: Compresses answers.
                            properties:
                              contentTypes:
                                description: "The media types to compress. None: the usual types of text."
                                items:
                                  type: string
                                type: array
                              encodings:
                                description: "The content codings, the preferred one first: `br`, `gzip` or `zstd`."
                                items:
                                  type: string
                                type: array
                            type: object
                          cors:
                            description: Who may call from a browser, as in the rule's own field.
                            properties:
                              credentials:
                                description: Whether a call may carry credentials.
                                type: boolean
                              exposeHeaders:
                                description: Response headers that a script may read, or `*`.
                                items:
                                  type: string
                                type: array
                              headers:
                                description: The allowed request headers, or `*`.
                                items:
                                  type: string
                                type: array
                              maxAgeSeconds:
                                description: For how many seconds a browser may remember the answer.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              methods:
                                description: The allowed methods, or `*`.
                                items:
                                  type: string
                                type: array
                              origins:
                                description: The allowed origins, in which `*` stands for any text.
                                items:
                                  type: string
                                type: array
                              singleLabel:
                                description: >-
                                  Whether a `*` in an origin stands for exactly one label of a hostname. The
                                  origin `*` still stands for any.
                                type: boolean
                            type: object
                          errorPages:
                            description: Replaces the body of errors.
                            properties:
                              destination:
                                description: The name of the route's destination that has the pages.
                                type: string
                              headers:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Further headers to ask with, whose names are in lower case. X-Code, X-Format
                                  and X-Original-URI are always sent.
                                type: object
                                x-kubernetes-map-type: atomic
                              path:
                                description: "The path to ask for, in which `${status}` stands for the status. Empty: `/`."
                                type: string
                              statuses:
                                description: The statuses whose answers are replaced, from 300 to 599.
                                items:
                                  maximum: 4294967295.0
                                  minimum: 0.0
                                  type: integer
                                type: array
                              takesStatus:
                                description: Whether the client gets the page's status in place of the original one.
                                type: boolean
                            type: object
                          externalAuth:
                            description: Asks a server about each request, in Envoy's protocol.
                            properties:
                              bodyBytes:
                                description: >-
                                  The server gets the body too, if this is not zero. A request with more bytes in
                                  its body gets 413.
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              destination:
                                description: The name of the route's destination that leads to the auth server.
                                type: string
                              grpc:
                                description: >-
                                  Whether the server is called by gRPC. Otherwise it gets each request's own
                                  method, Host and path.
                                type: boolean
                              identityHeaders:
                                description: "For HTTP, the headers to copy from the answer to the request. Those that a client has sent are removed. None: all."
                                items:
                                  type: string
                                type: array
                              pathPrefix:
                                description: What is put before the request's path, for HTTP.
                                type: string
                              requestHeaders:
                                description: "The request headers, in lower case, that the server gets beside Authorization. None: for gRPC all of them."
                                items:
                                  type: string
                                type: array
                            type: object
                          headerRewrites:
                            description: Changes headers by templates.
                            properties:
                              cookieDomain:
                                description: Replaces the Domain of the backend's cookies.
                                properties:
                                  from:
                                    description: A template for the text to look for.
                                    type: string
                                  to:
                                    description: A template for the new text.
                                    type: string
                                type: object
                              cookiePath:
                                description: Replaces the start of the Path of the backend's cookies.
                                properties:
                                  from:
                                    description: A template for the text to look for.
                                    type: string
                                  to:
                                    description: A template for the new text.
                                    type: string
                                type: object
                              location:
                                description: Replaces the start of the URL in Location and Refresh.
                                properties:
                                  from:
                                    description: A template for the text to look for.
                                    type: string
                                  to:
                                    description: A template for the new text.
                                    type: string
                                type: object
                              request:
                                additionalProperties:
                                  type: string
                                description: >-
                                  Templates for request headers to replace, whose names are in lower case. An
                                  empty result removes the header.
                                type: object
                                x-kubernetes-map-type: atomic
                              response:
                                additionalProperties:
                                  type: string
                                description: The same for response headers.
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          jwt:
                            description: Asks for a token.
                            properties:
                              cookie:
                                description: "A cookie that holds the token if the header is missing. Empty: none."
                                type: string
                              destination:
                                description: >-
                                  The name of the route's destination that verifies the tokens, which has a
                                  tokenVerifier.
                                type: string
                              header:
                                description: "The header, in lower case, that holds the token alone. Empty: Authorization, after `Bearer`."
                                type: string
                              identityHeaders:
                                description: >-
                                  The headers in which the verifier passes claims on. Those that a client has
                                  sent are removed.
                                items:
                                  type: string
                                type: array
                            type: object
                          persistence:
                            description: The sessions of all of the rule's destinations, in place of their own.
                            properties:
                              cookieDomain:
                                description: "The cookie's Domain. Empty: none."
                                type: string
                              cookiePath:
                                description: "The cookie's Path. Empty: `/`."
                                type: string
                              inHeader:
                                description: Whether the session is in a header that the client repeats, and not in a cookie.
                                type: boolean
                              lifetimeSeconds:
                                description: "After how many seconds a session ends, however it is used. Zero: never."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              name:
                                description: >-
                                  The name of the cookie that holds the session, or of the header, which is in
                                  lower case.
                                type: string
                              permanent:
                                description: >-
                                  Whether the cookie has the lifetime as its Max-Age, and so outlives the
                                  browser's session.
                                type: boolean
                              sameSite:
                                description: "The cookie's SameSite: `Strict`, `Lax` or `None`. Empty: none."
                                type: string
                              scope:
                                description: >-
                                  What the sessions belong to. A client has one session for each scope, also
                                  where scopes share a name.
                                type: string
                              secure:
                                description: Whether the cookie is Secure in an answer without TLS too.
                                type: boolean
                            type: object
                          rateLimit:
                            description: Limits the rate of requests.
                            properties:
                              byClient:
                                description: Whether each client address is counted apart.
                                type: boolean
                              byHeader:
                                description: >-
                                  The header, in lower case, whose values are counted apart. Requests without it
                                  are counted by their client.
                                type: string
                              destination:
                                description: >-
                                  The name of the route's destination that counts the requests, which has a
                                  rateLimiter.
                                type: string
                              exempt:
                                description: The networks whose clients are not counted.
                                items:
                                  type: string
                                type: array
                            type: object
                          satisfyAny:
                            description: Lets one of several proofs suffice.
                            properties:
                              exempt:
                                description: The networks whose clients need pass none of those filters.
                                items:
                                  type: string
                                type: array
                            type: object
                          sourceRanges:
                            description: Who may use the rule, as in the rule's own field.
                            properties:
                              cidrs:
                                description: Networks in CIDR notation. An empty list admits nobody.
                                items:
                                  type: string
                                type: array
                            type: object
                        type: object
                      type: array
                    guardStringPrefix:
                      description: >-
                        Whether the rule's source ranges also guard every path that only starts with
                        one of its prefixes, as `/administrator` starts with `/admin`. It does not change
                        where the admitted clients' requests go.
                      type: boolean
                    hostname:
                      description: The one hostname that the rule is for, in place of the attachments' hostnames.
                      type: string
                    idleTimeoutMillis:
                      description: "Milliseconds for which an exchange may be silent in both directions. Zero: as long as the listener allows."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    matches:
                      description: "The requests to take. One match is enough, and each has its own place in the order. None: all, as the prefix `/`."
                      items:
                        description: Conditions on a request, all of which must hold.
                        properties:
                          headers:
                            description: Conditions on the request's headers, whose names are in lower case.
                            items:
                              description: A condition on a header or a query parameter.
                              properties:
                                name:
                                  description: The name of the header or parameter. `host` is the request's Host, with no port.
                                  type: string
                                value:
                                  description: "The condition on the field's value. Absent: the request must lack the field."
                                  properties:
                                    mode:
                                      description: How to compare the text with the value.
                                      enum:
                                      - Exact
                                      - Prefix
                                      - Regex
                                      type: string
                                    value:
                                      description: The value to compare the text with.
                                      type: string
                                  type: object
                              type: object
                            type: array
                          method:
                            description: "The request's method. Empty: any."
                            type: string
                          path:
                            description: "The condition on the request's path, without the query. Absent: the prefix `/`."
                            properties:
                              mode:
                                description: How to compare the text with the value.
                                enum:
                                - Exact
                                - Prefix
                                - Regex
                                type: string
                              value:
                                description: The value to compare the text with.
                                type: string
                            type: object
                          query:
                            description: Conditions on the request's query parameters.
                            items:
                              description: A condition on a header or a query parameter.
                              properties:
                                name:
                                  description: The name of the header or parameter. `host` is the request's Host, with no port.
                                  type: string
                                value:
                                  description: "The condition on the field's value. Absent: the request must lack the field."
                                  properties:
                                    mode:
                                      description: How to compare the text with the value.
                                      enum:
                                      - Exact
                                      - Prefix
                                      - Regex
                                      type: string
                                    value:
                                      description: The value to compare the text with.
                                      type: string
                                  type: object
                              type: object
                            type: array
                        type: object
                      type: array
                    redirect:
                      description: The redirect to answer with.
                      properties:
                        dropQuery:
                          description: Whether the request's query is left out of the new URL.
                          type: boolean
                        hostname:
                          description: The new URL's host.
                          type: string
                        path:
                          description: The new URL's path.
                          properties:
                            prefix:
                              description: >-
                                Whether the new text replaces only the prefix that matched. Every match of the
                                rule is then a prefix.
                              type: boolean
                            value:
                              description: The new text, which starts with `/`.
                              type: string
                          type: object
                        port:
                          description: "The new port. Zero: the default of `scheme` if that is set, or else the listener's. A default port is not written."
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        scheme:
                          description: "The new URL's scheme: `http` or `https`."
                          type: string
                        status:
                          description: "The redirect's status: 301, 302, 303, 307 or 308."
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                      type: object
                    requestHeaders:
                      description: Changes to the request's headers.
                      properties:
                        add:
                          additionalProperties:
                            type: string
                          description: Headers to add a value to.
                          type: object
                          x-kubernetes-map-type: atomic
                        remove:
                          description: Headers to remove.
                          items:
                            type: string
                          type: array
                        set:
                          additionalProperties:
                            type: string
                          description: Headers to replace, with their new values.
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    requireTls:
                      description: Whether requests without TLS are answered with a 308 to the same URL over HTTPS.
                      type: boolean
                    responseHeaders:
                      description: Changes to the response's headers.
                      properties:
                        add:
                          additionalProperties:
                            type: string
                          description: Headers to add a value to.
                          type: object
                          x-kubernetes-map-type: atomic
                        remove:
                          description: Headers to remove.
                          items:
                            type: string
                          type: array
                        set:
                          additionalProperties:
                            type: string
                          description: Headers to replace, with their new values.
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    retry:
                      description: "When to try again. Absent: only if the backend has not seen the request, or drops one that is safe to repeat."
                      properties:
                        attempts:
                          description: "The most retries. Zero: none."
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        backoffMillis:
                          description: The milliseconds that the first retry waits on average.
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        onlyIdempotent:
                          description: Whether a status causes a retry only if the request is safe to repeat.
                          type: boolean
                        statuses:
                          description: The response statuses that cause a retry.
                          items:
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          type: array
                      type: object
                    rewriteHost:
                      description: "The Host to send to the backend. Empty: the client's."
                      type: string
                    rewritePath:
                      description: The path to send to the backend.
                      properties:
                        prefix:
                          description: >-
                            Whether the new text replaces only the prefix that matched. Every match of the
                            rule is then a prefix.
                          type: boolean
                        value:
                          description: The new text, which starts with `/`.
                          type: string
                      type: object
                    ruleSet:
                      description: The rule applies by the attachments that have this number.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    shares:
                      description: >-
                        Where requests go, unless the rule redirects. With no entry, or for one with no
                        destination, the answer is 500.
                      items:
                        description: A part of some traffic, and where it goes.
                        properties:
                          destination:
                            description: "The name of one of the route's destinations. Empty: requests get `status`, and connections are closed."
                            type: string
                          persistence:
                            description: "The sessions of this destination's requests, unless the rule has a filter for them. Absent: it has none."
                            properties:
                              cookieDomain:
                                description: "The cookie's Domain. Empty: none."
                                type: string
                              cookiePath:
                                description: "The cookie's Path. Empty: `/`."
                                type: string
                              inHeader:
                                description: Whether the session is in a header that the client repeats, and not in a cookie.
                                type: boolean
                              lifetimeSeconds:
                                description: "After how many seconds a session ends, however it is used. Zero: never."
                                maximum: 4294967295.0
                                minimum: 0.0
                                type: integer
                              name:
                                description: >-
                                  The name of the cookie that holds the session, or of the header, which is in
                                  lower case.
                                type: string
                              permanent:
                                description: >-
                                  Whether the cookie has the lifetime as its Max-Age, and so outlives the
                                  browser's session.
                                type: boolean
                              sameSite:
                                description: "The cookie's SameSite: `Strict`, `Lax` or `None`. Empty: none."
                                type: string
                              scope:
                                description: >-
                                  What the sessions belong to. A client has one session for each scope, also
                                  where scopes share a name.
                                type: string
                              secure:
                                description: Whether the cookie is Secure in an answer without TLS too.
                                type: boolean
                            type: object
                          requestHeaders:
                            description: Changes to the request's headers, after the rule's.
                            properties:
                              add:
                                additionalProperties:
                                  type: string
                                description: Headers to add a value to.
                                type: object
                                x-kubernetes-map-type: atomic
                              remove:
                                description: Headers to remove.
                                items:
                                  type: string
                                type: array
                              set:
                                additionalProperties:
                                  type: string
                                description: Headers to replace, with their new values.
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          responseHeaders:
                            description: Changes to the response's headers.
                            properties:
                              add:
                                additionalProperties:
                                  type: string
                                description: Headers to add a value to.
                                type: object
                                x-kubernetes-map-type: atomic
                              remove:
                                description: Headers to remove.
                                items:
                                  type: string
                                type: array
                              set:
                                additionalProperties:
                                  type: string
                                description: Headers to replace, with their new values.
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                          rewriteHost:
                            description: The Host to send to the backend, in place of the rule's.
                            type: string
                          rewritePath:
                            description: The path to send to the backend, in place of the rule's.
                            properties:
                              prefix:
                                description: >-
                                  Whether the new text replaces only the prefix that matched. Every match of the
                                  rule is then a prefix.
                                type: boolean
                              value:
                                description: The new text, which starts with `/`.
                                type: string
                            type: object
                          status:
                            description: "The status to answer with if the entry names no destination: 400, 500, 502 or 503. Zero: 500."
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                          weight:
                            description: The entry's weight among the others in its list, from 1.
                            maximum: 4294967295.0
                            minimum: 0.0
                            type: integer
                        type: object
                      type: array
                    singleLabel:
                      description: Whether a wildcard in the rule's hostname stands for exactly one label.
                      type: boolean
                    sourceRanges:
                      description: "Who may use the rule. Other clients get 403, also for other spellings of its paths, such as `/Admin;x` for `/admin`. An empty list closes the rule, which then answers with its `status` if that is 404 or 410. Absent: everyone who may connect."
                      properties:
                        cidrs:
                          description: Networks in CIDR notation. An empty list admits nobody.
                          items:
                            type: string
                          type: array
                      type: object
                    status:
                      description: "The status to answer with if the rule has no weighted destination. Zero: 500."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    timeoutMillis:
                      description: "Milliseconds for the whole exchange. Zero: no limit."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    upgrades:
                      description: >-
                        Further protocols, in lower case, that a request may upgrade to. WebSocket and
                        a few others always pass.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              stream:
                description: >-
                  Where the connections of TLS servers go. Of two routes with one hostname, the
                  older gets them.
                items:
                  description: A part of some traffic, and where it goes.
                  properties:
                    destination:
                      description: "The name of one of the route's destinations. Empty: requests get `status`, and connections are closed."
                      type: string
                    persistence:
                      description: "The sessions of this destination's requests, unless the rule has a filter for them. Absent: it has none."
                      properties:
                        cookieDomain:
                          description: "The cookie's Domain. Empty: none."
                          type: string
                        cookiePath:
                          description: "The cookie's Path. Empty: `/`."
                          type: string
                        inHeader:
                          description: Whether the session is in a header that the client repeats, and not in a cookie.
                          type: boolean
                        lifetimeSeconds:
                          description: "After how many seconds a session ends, however it is used. Zero: never."
                          maximum: 4294967295.0
                          minimum: 0.0
                          type: integer
                        name:
                          description: >-
                            The name of the cookie that holds the session, or of the header, which is in
                            lower case.
                          type: string
                        permanent:
                          description: >-
                            Whether the cookie has the lifetime as its Max-Age, and so outlives the
                            browser's session.
                          type: boolean
                        sameSite:
                          description: "The cookie's SameSite: `Strict`, `Lax` or `None`. Empty: none."
                          type: string
                        scope:
                          description: >-
                            What the sessions belong to. A client has one session for each scope, also
                            where scopes share a name.
                          type: string
                        secure:
                          description: Whether the cookie is Secure in an answer without TLS too.
                          type: boolean
                      type: object
                    requestHeaders:
                      description: Changes to the request's headers, after the rule's.
                      properties:
                        add:
                          additionalProperties:
                            type: string
                          description: Headers to add a value to.
                          type: object
                          x-kubernetes-map-type: atomic
                        remove:
                          description: Headers to remove.
                          items:
                            type: string
                          type: array
                        set:
                          additionalProperties:
                            type: string
                          description: Headers to replace, with their new values.
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    responseHeaders:
                      description: Changes to the response's headers.
                      properties:
                        add:
                          additionalProperties:
                            type: string
                          description: Headers to add a value to.
                          type: object
                          x-kubernetes-map-type: atomic
                        remove:
                          description: Headers to remove.
                          items:
                            type: string
                          type: array
                        set:
                          additionalProperties:
                            type: string
                          description: Headers to replace, with their new values.
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    rewriteHost:
                      description: The Host to send to the backend, in place of the rule's.
                      type: string
                    rewritePath:
                      description: The path to send to the backend, in place of the rule's.
                      properties:
                        prefix:
                          description: >-
                            Whether the new text replaces only the prefix that matched. Every match of the
                            rule is then a prefix.
                          type: boolean
                        value:
                          description: The new text, which starts with `/`.
                          type: string
                      type: object
                    status:
                      description: "The status to answer with if the entry names no destination: 400, 500, 502 or 503. Zero: 500."
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                    weight:
                      description: The entry's weight among the others in its list, from 1.
                      maximum: 4294967295.0
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              streamSourceRanges:
                description: "Who may use the route's stream. Other clients' connections are closed, and go to no other route. Absent: everyone who may connect."
                properties:
                  cidrs:
                    description: Networks in CIDR notation. An empty list admits nobody.
                    items:
                      type: string
                    type: array
                type: object
            type: object
          status:
            description: Whether a route is served.
            properties:
              conditions:
                default: []
                description: "Accepted: whether the route is served. If only a part is, the reason and the message say what is left out."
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
              destinations:
                additionalProperties:
                  maximum: 4294967295
                  minimum: 0.0
                  type: integer
                description: >-
                  The route's destinations that have room, each with its number of backends. They
                  stay when the Envoys are full.
                type: object
              names:
                description: >-
                  The DNS records and the certificates that the hub keeps for the route. A long
                  list is cut, and ends with those that are ready.
                items:
                  description: How one DNS record or one certificate is doing.
                  properties:
                    hostname:
                      description: The hostname that the record or the certificate is for.
                      type: string
                    message:
                      description: The cause and the remedy, if something is wrong.
                      type: string
                    purpose:
                      description: Record or Certificate.
                      enum:
                      - Domain
                      - Record
                      - Certificate
                      type: string
                    ready:
                      description: Whether external-dns has read the record, or Envoy is given the certificate.
                      type: boolean
                    reason:
                      description: The reason, in one CamelCase word.
                      type: string
                  required:
                  - hostname
                  - purpose
                  - ready
                  - reason
                  type: object
                type: array
              rsaKeyExchange:
                description: >-
                  The destinations whose RSA certificate may not sign, and which therefore get
                  TLS 1.2 with the RSA key exchange.
                items:
                  type: string
                type: array
            type: object
        required: []
        title: Route
        type: object
    served: true
    storage: true
    subresources:
      status: {}
