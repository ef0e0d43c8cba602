# `|` ends a line, and `@` stands for the headers that mark an answer as the backend's. `<bar>` and `<at>` are those two
# characters, `<7k>` is 7 KiB of letters, and `<90 headers>` is that many lines. Each character is one byte.

# Methods
method LIST: {request: "LIST /v1/secret HTTP/1.1|Host: a.test||"}
method PROPFIND: {request: "PROPFIND /dav/ HTTP/1.1|Host: a.test|Depth: 1|Content-Length: 4||<a/>"}
method QUERY: {request: "QUERY / HTTP/1.1|Host: a.test|Content-Type: a/b|Content-Length: 1||q"}
method QUERY with no type: {request: "QUERY / HTTP/1.1|Host: a.test|Content-Length: 1||q", envoy: refuses, row: QUERY without Content-Type}
method with a hyphen: {request: "VERSION-CONTROL / HTTP/1.1|Host: a.test||"}
method with an underscore: {request: "RPC_IN_DATA /rpc HTTP/1.1|Host: a.test||"}
method in lower case: {request: "get / HTTP/1.1|Host: a.test||", row: More passes}
method with a digit: {request: "M3 / HTTP/1.1|Host: a.test||", row: More passes}
method TRACE: {request: "TRACE / HTTP/1.1|Host: a.test||", row: More passes}
method CONNECT: {request: "CONNECT a.test:443 HTTP/1.1|Host: a.test:443||", envoy: refuses}
method HEAD: {request: "HEAD / HTTP/1.1|Host: a.test||", answer: "HTTP/1.1 200 OK|@Content-Length: 70||"}
method GET with a body: {request: "GET /_search HTTP/1.1|Host: a.test|Content-Length: 2||{}"}
method DELETE with a body: {request: "DELETE / HTTP/1.1|Host: a.test|Content-Length: 2||{}"}
method POST with no length: {request: "POST / HTTP/1.1|Host: a.test||"}
method OPTIONS: {request: "OPTIONS /a HTTP/1.1|Host: a.test||"}
method OPTIONS for the server: {request: "OPTIONS * HTTP/1.1|Host: a.test||", envoy: refuses}

# Targets
target with an escaped slash: {request: "GET /api/v4/projects/team%2Fapp/a%2fb HTTP/1.1|Host: a.test||"}
target with an escaped backslash: {request: "GET /a%5Cb HTTP/1.1|Host: a.test||"}
target with double slashes: {request: "GET //bucket//key// HTTP/1.1|Host: a.test||"}
target with a URL inside: {request: "GET /proxy/https://b.test/c HTTP/1.1|Host: a.test||"}
target with escaped delimiters: {request: "GET /a%20b%3Fc%23d%25e%3Bf%3Ag%40h%2Bi%26j%3Dk%2Cl HTTP/1.1|Host: a.test||"}
target with escaped UTF-8: {request: "GET /caf%C3%A9/caf%c3%a9 HTTP/1.1|Host: a.test||"}
target with an escape that is not UTF-8: {request: "GET /caf%E9%FF HTTP/1.1|Host: a.test||"}
target with an escaped line break: {request: "GET /a%0D%0Ab HTTP/1.1|Host: a.test||"}
target with an escaped NUL: {request: "GET /a%00b HTTP/1.1|Host: a.test||", envoy: refuses}
target with delimiters: {request: "GET /a;b=c,d:e<at>f!$&'()*+ HTTP/1.1|Host: a.test||"}
target with brackets: {request: "GET /a[0] HTTP/1.1|Host: a.test||"}
target with dots in names: {request: "GET /a..b/.../..c/.d HTTP/1.1|Host: a.test||"}
target with dots behind an escaped slash: {request: "GET /files/a%2F..%2Fb HTTP/1.1|Host: a.test||"}
target with dot segments: {request: "GET /a/./b/../c HTTP/1.1|Host: a.test||", envoy: {changes: "GET /a/c"}, row: Dot segments and needless escapes}
target with needless escapes: {request: "GET /%7Euser/%41%2e HTTP/1.1|Host: a.test||", envoy: {changes: "GET /~user/A."}, row: Dot segments and needless escapes}
target above the root: {request: "GET /../a HTTP/1.1|Host: a.test||", envoy: {changes: "GET /a"}, row: Dot segments and needless escapes}
target above the root behind an escaped slash: {request: "GET /..%2Fa HTTP/1.1|Host: a.test||", envoy: refuses}
target with a backslash: {request: "GET /a\\b HTTP/1.1|Host: a.test||", envoy: {changes: "GET /a/b"}, row: Characters that a URL may not have}
target with unescaped signs: {request: "GET /a<bar>{b}^ HTTP/1.1|Host: a.test||", envoy: {changes: "GET /a%7C%7Bb%7D%5E"}, row: Characters that a URL may not have}
target with a bare percent sign: {request: "GET /100%zz HTTP/1.1|Host: a.test||", row: More passes}
target with raw UTF-8: {request: "GET /caf\xC3\xA9 HTTP/1.1|Host: a.test||", envoy: refuses, row: Raw UTF-8 or a fragment in the target}
target with raw UTF-8 in the query: {request: "GET /?q=caf\xC3\xA9 HTTP/1.1|Host: a.test||", envoy: refuses, row: Raw UTF-8 or a fragment in the target}
target with a fragment: {request: "GET /a#b HTTP/1.1|Host: a.test||", envoy: refuses, row: Raw UTF-8 or a fragment in the target}
target with an odd query: {request: "GET /?a[]=1&b={\"c\":1}&d=<bar>&e=%zz&f=/../g//h%2F?&&\\ HTTP/1.1|Host: a.test||"}
target with an empty query: {request: "GET /a? HTTP/1.1|Host: a.test||"}
target of 7 KiB: {request: "GET /<7k> HTTP/1.1|Host: a.test||"}
target of 20 KiB: {request: "GET /?<20k> HTTP/1.1|Host: a.test||", row: More passes}
target in absolute form: {request: "GET http://a.test/b?c HTTP/1.1|Host: a.test||", envoy: {changes: "GET /b?c"}}

# Headers of requests
header in mixed case: {request: "POST / HTTP/1.1|Host: a.test|SOAPAction: \"x\"|content-TYPE: text/xml|Content-Length: 0||"}
header twice: {request: "GET / HTTP/1.1|Host: a.test|X-One: 1|X-Other: 3|X-One: 2||"}
header Cookie twice: {request: "GET / HTTP/1.1|Host: a.test|Cookie: a=1|Cookie: b=2||"}
header Accept twice: {request: "GET / HTTP/1.1|Host: a.test|Accept: a/b|Accept: c/d||", envoy: {changes: "a/b,c/d"}, row: A standard header on several lines}
header with no value: {request: "GET / HTTP/1.1|Host: a.test|X-Empty:||"}
header with Latin-1 and UTF-8: {request: "GET / HTTP/1.1|Host: a.test|X-Name: Ren\xE9 Ren\xC3\xA9||"}
header with a tab and quotes: {request: "GET / HTTP/1.1|Host: a.test|X-Text:\t a\t\"b\"  %c% ||"}
header with an underscore: {request: "GET / HTTP/1.1|Host: a.test|api_key: 1||", row: More passes}
header with a dot: {request: "GET / HTTP/1.1|Host: a.test|x.trace: 1||", row: More passes}
header of 7 KiB: {request: "GET / HTTP/1.1|Host: a.test|Authorization: Negotiation <7k>||"}
header of 20 KiB: {request: "GET / HTTP/1.1|Host: a.test|Cookie: <20k>||", row: More passes}
header of 300 KiB: {request: "GET / HTTP/1.1|Host: a.test|Cookie: <300k>||", envoy: refuses}
headers, 90: {request: "GET / HTTP/1.1|Host: a.test|<90 headers>|"}
headers, 500: {request: "GET / HTTP/1.1|Host: a.test|<500 headers>|", envoy: refuses, row: Very many headers}
header folded: {request: "GET / HTTP/1.1|Host: a.test|X-Long: a| b||", envoy: {changes: "\"a b\""}, row: More passes}
header with a space before the colon: {request: "GET / HTTP/1.1|Host: a.test|X-A : 1||", envoy: refuses}
header with a NUL: {request: "GET / HTTP/1.1|Host: a.test|X-A: a\0b||", envoy: refuses}
header with a control character: {request: "GET / HTTP/1.1|Host: a.test|X-A: a\x01b||", envoy: refuses, row: Control characters in a header}
header Host with a port and capitals: {request: "GET / HTTP/1.1|Host: A.Test:8080||"}
header Host with an IPv6 address: {request: "GET / HTTP/1.1|Host: [2001:db8::1]:80||"}
header Host with an underscore: {request: "GET / HTTP/1.1|Host: my_app.test||"}
header Host with a final dot: {request: "GET / HTTP/1.1|Host: a.test.||", envoy: {changes: "\"a.test\""}, row: A final dot in Host}
header Host twice: {request: "GET / HTTP/1.1|Host: a.test|Host: b.test||", envoy: refuses}
header Host missing: {request: "GET / HTTP/1.1||", envoy: refuses}
header Range and conditions: {request: "GET / HTTP/1.1|Host: a.test|Range: bytes=0-0,5-|If-None-Match: W/\"a\"|If-Match: *||"}
header Via and Proxy-Authorization: {request: "GET / HTTP/1.1|Host: a.test|Via: 1.1 b|Proxy-Authorization: Basic eA==|Max-Forwards: 0||"}
header TE: {request: "GET / HTTP/1.1|Host: a.test|TE: trailers|Connection: TE||", row: More passes}
header named in Connection: {request: "GET / HTTP/1.1|Host: a.test|Connection: X-Hop|X-Hop: 1||", envoy: {changes: "headers: [(\"Host\", \"a.test\")]"}, row: Headers for one hop}
header Proxy-Connection: {request: "GET / HTTP/1.1|Host: a.test|Proxy-Connection: keep-alive||", envoy: {changes: "headers: [(\"Host\", \"a.test\")]"}, row: Headers for one hop}
header Forwarded: {request: "GET / HTTP/1.1|Host: a.test|Forwarded: for=192.0.2.1|X-Envoy-Internal: true||", envoy: {changes: "headers: [(\"Host\", \"a.test\")]"}, row: Claims about the client}
header Expect: {request: "PUT / HTTP/1.1|Host: a.test|Expect: 100-continue|Content-Length: 2||hi", row: More passes}
header of gRPC: {request: "POST / HTTP/1.1|Host: a.test|Content-Type: application/grpc-web|grpc-timeout: 5S|traceparent: 00-a-b-01|Content-Length: 0||"}

# Versions
version 1.0: {request: "GET / HTTP/1.0|Host: a.test||"}
version 1.0 with no Host: {request: "GET / HTTP/1.0||", envoy: {changes: "(\"Host\", \"_\")"}}
version 1.0 with keep-alive: {request: "POST / HTTP/1.0|Host: a.test|Connection: Keep-Alive|Content-Length: 1||a"}
version 1.0 and a chunked answer: {request: "GET / HTTP/1.0|Host: a.test||", answer: "HTTP/1.1 200 OK|@Transfer-Encoding: chunked||2|ok|0||"}
version 1.0 from the backend: {answer: "HTTP/1.0 200 OK|@|until closed"}

# Framing of requests
framing in chunks: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: chunked||2|ab|A|0123456789|0||"}
framing in chunks with extensions: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: Chunked||2;sig=\"x\"|ab|000;end||"}
framing with trailers: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: chunked|Trailer: X-Sum||2|ab|0|x-sum: 1||", row: More passes}
framing with a large body: {request: "PUT / HTTP/1.1|Host: a.test|Content-Length: 307200||<300k>"}
framing with leading zeros: {request: "PUT / HTTP/1.1|Host: a.test|Content-Length: 002||ab"}
framing after an empty line: {request: "|GET / HTTP/1.1|Host: a.test||"}
framing with bare line feeds: {request: "GET / HTTP/1.1\nHost: a.test\n\n"}
framing with a length and chunks: {request: "POST / HTTP/1.1|Host: a.test|Content-Length: 3|Transfer-Encoding: chunked||0||", envoy: refuses}
framing with two lengths: {request: "POST / HTTP/1.1|Host: a.test|Content-Length: 1|Content-Length: 2||ab", envoy: refuses}
framing with a list of lengths: {request: "POST / HTTP/1.1|Host: a.test|Content-Length: 1, 2||ab", envoy: refuses}
framing with a signed length: {request: "POST / HTTP/1.1|Host: a.test|Content-Length: +2||ab", envoy: refuses}
framing with another coding: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: gzip, chunked||0||", envoy: refuses}
framing with chunked twice: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: chunked|Transfer-Encoding: chunked||0||", envoy: refuses}
framing with a bad chunk size: {request: "POST / HTTP/1.1|Host: a.test|Transfer-Encoding: chunked||0x2|ab|0||", envoy: refuses}
framing in chunks in 1.0: {request: "POST / HTTP/1.0|Host: a.test|Transfer-Encoding: chunked||2|ab|0||", envoy: refuses}
framing ended by a half-close: {halfClose: true, envoy: refuses}

# Upgrades
upgrade to WebSocket:
  request: "GET /ws HTTP/1.1|Host: a.test|Connection: keep-alive, Upgrade|Upgrade: WebSocket|Sec-WebSocket-Key: x||"
  answer: "HTTP/1.1 101 Switching Protocols|X-Backend: 1|Connection: Upgrade|Upgrade: websocket||"
upgrade to SPDY:
  request: "POST /exec HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: SPDY/3.1|Content-Length: 0||"
  answer: "HTTP/1.1 101 Switching Protocols|X-Backend: 1|Connection: Upgrade|Upgrade: SPDY/3.1||"
upgrade to tcp:
  request: "POST /containers/1/attach HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: tcp|Content-Length: 0||"
  answer: "HTTP/1.1 101 UPGRADED|X-Backend: 1|Connection: Upgrade|Upgrade: tcp||"
upgrade with a body:
  envoy: refuses
  row: An upgrade with a body
  request: "POST /exec/1/start HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: tcp|Content-Length: 2||{}"
  answer: "HTTP/1.1 101 UPGRADED|X-Backend: 1|Connection: Upgrade|Upgrade: tcp||"
upgrade to DERP:
  request: "GET //derp HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: DERP||"
  answer: "HTTP/1.1 101 Switching Protocols|X-Backend: 1|Connection: Upgrade|Upgrade: DERP||"
upgrade to Tailscale's control protocol:
  request: "POST /ts2021 HTTP/1.1|Host: a.test|Connection: upgrade|Upgrade: tailscale-control-protocol||"
  answer: "HTTP/1.1 101 Switching Protocols|X-Backend: 1|Connection: upgrade|Upgrade: tailscale-control-protocol||"
upgrade that the backend declines: {request: "GET / HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: websocket||", answer: "HTTP/1.1 401 Unauthorized|@Content-Length: 2||no"}
upgrade to an unknown protocol: {request: "GET / HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: mine||", envoy: refuses, row: Other upgrades}
upgrade to h2c: {request: "GET / HTTP/1.1|Host: a.test|Connection: Upgrade, HTTP2-Settings|Upgrade: h2c|HTTP2-Settings: AA||", envoy: {changes: "headers: [(\"Host\", \"a.test\")]"}, row: Other upgrades}
upgrade to TLS: {request: "GET / HTTP/1.1|Host: a.test|Connection: Upgrade|Upgrade: TLS/1.2||", envoy: {changes: "headers: [(\"Host\", \"a.test\")]"}, row: Other upgrades}

# Answers
answer with mixed case: {answer: "HTTP/1.1 200 OK|@X-AuthErrorCode: 1|x-lower: 2|Content-Length: 0||"}
answer with a reason of its own: {answer: "HTTP/1.1 400 Quota exceeded|@Content-Length: 0||"}
answer with an unknown status: {answer: "HTTP/1.1 599 Odd|@Content-Length: 0||"}
answer with a status above 599: {answer: "HTTP/1.1 799 Odd|@Content-Length: 0||"}
answer with cookies: {answer: "HTTP/1.1 200 OK|@Set-Cookie: a=1; Path=/|Set-Cookie: b=2|Content-Length: 0||"}
answer with challenges: {answer: "HTTP/1.1 401 Unauthorized|@WWW-Authenticate: Negotiate|WWW-Authenticate: Basic|Content-Length: 0||"}
answer with Cache-Control twice: {answer: "HTTP/1.1 200 OK|@Cache-Control: no-cache|Cache-Control: no-store|Vary: a|Vary: b|Content-Length: 0||", envoy: {changes: "no-cache,no-store"}, row: A standard header on several lines}
answer with a redirect: {answer: "HTTP/1.1 302 Found|@Location: http://b.test//a%2Fb/../c|Content-Length: 0||"}
answer with UTF-8: {answer: "HTTP/1.1 200 OK|@Content-Disposition: inline; filename=caf\xC3\xA9|x_under: 1|X-Empty:|Content-Length: 0||"}
answer with a header of 20 KiB: {answer: "HTTP/1.1 200 OK|@Set-Cookie: <20k>|Content-Length: 0||", row: More passes}
answer with 90 headers: {answer: "HTTP/1.1 200 OK|@<90 headers>Content-Length: 0||"}
answer in chunks: {answer: "HTTP/1.1 200 OK|@Transfer-Encoding: chunked||2;a=b|ok|0||"}
answer with trailers: {answer: "HTTP/1.1 200 OK|@Transfer-Encoding: chunked|Trailer: X-Sum||2|ok|0|x-sum: 1||", row: More passes}
answer until closed: {answer: "HTTP/1.1 200 OK|@|<300k>"}
answer cut short: {answer: "HTTP/1.1 200 OK|@Content-Length: 9||ok", envoy: refuses}
answer cut short in chunks: {answer: "HTTP/1.1 200 OK|@Transfer-Encoding: chunked||2|ok|", envoy: refuses}
answer with early hints: {answer: "HTTP/1.1 103 Early Hints|Link: </a.css>; rel=preload||HTTP/1.1 200 OK|@Content-Length: 2||ok"}
answer 204 with a length of zero: {answer: "HTTP/1.1 204 No Content|@Content-Length: 0||"}
answer 204 with a length: {answer: "HTTP/1.1 204 No Content|@Content-Length: 2||", envoy: refuses, row: Malformed answers}
answer 204 in chunks: {answer: "HTTP/1.1 204 No Content|@Transfer-Encoding: chunked||", envoy: refuses, row: Malformed answers}
answer 304 with a length: {answer: "HTTP/1.1 304 Not Modified|@Content-Length: 70|ETag: \"a\"||"}
answer 206: {answer: "HTTP/1.1 206 Partial Content|@Content-Range: bytes 0-1/9|Content-Length: 2||ok"}
answer that is compressed: {answer: "HTTP/1.1 200 OK|@Content-Encoding: gzip|Content-Length: 3||\x1F\x8B\0"}
answer with bare line feeds: {answer: "HTTP/1.1 200 OK\nX-Backend: 1\nConnection: close\nContent-Length: 2\n\nok"}
answer with a length and chunks: {answer: "HTTP/1.1 200 OK|@Content-Length: 9|Transfer-Encoding: chunked||2|ok|0||", envoy: refuses, row: Malformed answers}
answer with two lengths: {answer: "HTTP/1.1 200 OK|@Content-Length: 1|Content-Length: 2||ok", envoy: refuses, row: Malformed answers}
answer for nginx: {answer: "HTTP/1.1 200 OK|@X-Accel-Buffering: no|Content-Length: 0||", row: Instructions for nginx}
answer with a control character: {answer: "HTTP/1.1 200 OK|@X-A: a\x01b|Content-Length: 0||", envoy: refuses, row: Control characters in a header}
