interactions:
- request:
    body: '{"options": {"model": {"id": "composer-2.5"}, "apiKey": "<key>", "local":
      {"cwd": ["<workspace>"]}}}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/CreateAgent
  response:
    body:
      string: '{"agentId": "a1"}'
    headers:
      content-type:
      - application/json
    http_version: HTTP/1.0
    status:
      code: 200
      message: OK
- request:
    body: !!binary |
      AAAAAtZ7ImFnZW50SWQiOiAiYTEiLCAibWVzc2FnZSI6IHsidGV4dCI6ICJZb3UgYXJlIHdvcmtp
      bmcgdW5hdHRlbmRlZCBvbiB0aGUgcGxhbiBpbiBwbGFuLm1kLlxuTm9ib2R5IHdpbGwgYW5zd2Vy
      IHF1ZXN0aW9ucy4gV2hlcmUgc29tZXRoaW5nIGlzIHVuY2xlYXIsIGNob29zZSwgc3RhdGUgeW91
      ciBhc3N1bXB0aW9uIGFuZCBnbyBvbi5cbldoZW4geW91IGZpbmlzaCBhbiBpdGVtLCB0aWNrIGl0
      cyBib3ggaW4gdGhhdCBmaWxlLiBUaGUgZmlsZSBhbG9uZSBzYXlzIHdoaWNoIGl0ZW1zIGFyZSBk
      b25lLlxuRW5kIGVhY2ggdHVybiB3aXRoIGEgdmVyZGljdCBpbiB0aGlzIGZvcm06XG5gYGBjdXJz
      b3Jsb29wLXZlcmRpY3RcbntcImNvbXBsZXRlXCI6IDx0cnVlIG9yIGZhbHNlPiwgXCJyZW1haW5p
      bmdfd29ya1wiOiBbPHN0cmluZ3M+XSwgXCJibG9ja2VkX29uXCI6IDxudWxsIG9yIGEgc3RyaW5n
      PiwgXCJzdW1tYXJ5XCI6IDxhIHN0cmluZz59XG5gYGBcblVzZSBibG9ja2VkX29uIG9ubHkgZm9y
      IGFuIG91dHNpZGUgb2JzdGFjbGUgdGhhdCB5b3UgY2Fubm90IHJlbW92ZTogaXQgZW5kcyB0aGUg
      cnVuLlxuSWYgeW91IGNhbm5vdCB3cml0ZSBhIHZlcmRpY3QgYW5kIGFsbCBpcyBkb25lLCB3cml0
      ZSBDVVJTT1JMT09QX1RBU0tfRlVMTFlfQ09NUExFVEUgYWxvbmUgb24gYSBsaW5lIGluc3RlYWQu
      XG5cblRpZHkgdXAuIn0sICJvcHRpb25zIjogeyJhcGlLZXkiOiAiPGtleT4ifX0=
    headers:
      content-type:
      - application/connect+json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/Send
  response:
    body:
      string: !!binary |
        AgAAAJp7ImVycm9yIjogeyJjb2RlIjogImFib3J0ZWQiLCAibWVzc2FnZSI6ICJCdXN5IiwgImRl
        dGFpbHMiOiBbeyJ0eXBlIjogInNkay52MS5TZGtFcnJvckRldGFpbHMiLCAiZGVidWciOiB7InNk
        a0Vycm9yQ29kZSI6ICJTREtfRVJST1JfQ09ERV9BR0VOVF9CVVNZIn19XX19
    headers:
      content-type:
      - application/connect+json
    http_version: HTTP/1.0
    status:
      code: 200
      message: OK
- request:
    body: !!binary |
      AAAAAvB7ImFnZW50SWQiOiAiYTEiLCAibWVzc2FnZSI6IHsidGV4dCI6ICJZb3UgYXJlIHdvcmtp
      bmcgdW5hdHRlbmRlZCBvbiB0aGUgcGxhbiBpbiBwbGFuLm1kLlxuTm9ib2R5IHdpbGwgYW5zd2Vy
      IHF1ZXN0aW9ucy4gV2hlcmUgc29tZXRoaW5nIGlzIHVuY2xlYXIsIGNob29zZSwgc3RhdGUgeW91
      ciBhc3N1bXB0aW9uIGFuZCBnbyBvbi5cbldoZW4geW91IGZpbmlzaCBhbiBpdGVtLCB0aWNrIGl0
      cyBib3ggaW4gdGhhdCBmaWxlLiBUaGUgZmlsZSBhbG9uZSBzYXlzIHdoaWNoIGl0ZW1zIGFyZSBk
      b25lLlxuRW5kIGVhY2ggdHVybiB3aXRoIGEgdmVyZGljdCBpbiB0aGlzIGZvcm06XG5gYGBjdXJz
      b3Jsb29wLXZlcmRpY3RcbntcImNvbXBsZXRlXCI6IDx0cnVlIG9yIGZhbHNlPiwgXCJyZW1haW5p
      bmdfd29ya1wiOiBbPHN0cmluZ3M+XSwgXCJibG9ja2VkX29uXCI6IDxudWxsIG9yIGEgc3RyaW5n
      PiwgXCJzdW1tYXJ5XCI6IDxhIHN0cmluZz59XG5gYGBcblVzZSBibG9ja2VkX29uIG9ubHkgZm9y
      IGFuIG91dHNpZGUgb2JzdGFjbGUgdGhhdCB5b3UgY2Fubm90IHJlbW92ZTogaXQgZW5kcyB0aGUg
      cnVuLlxuSWYgeW91IGNhbm5vdCB3cml0ZSBhIHZlcmRpY3QgYW5kIGFsbCBpcyBkb25lLCB3cml0
      ZSBDVVJTT1JMT09QX1RBU0tfRlVMTFlfQ09NUExFVEUgYWxvbmUgb24gYSBsaW5lIGluc3RlYWQu
      XG5cblRpZHkgdXAuIn0sICJvcHRpb25zIjogeyJsb2NhbCI6IHsiZm9yY2UiOiB0cnVlfSwgImFw
      aUtleSI6ICI8a2V5PiJ9fQ==
    headers:
      content-type:
      - application/connect+json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/Send
  response:
    body:
      string: !!binary |
        AAAAAP57InNka01lc3NhZ2UiOiB7InR5cGUiOiAiYXNzaXN0YW50IiwgIm1lc3NhZ2UiOiB7InR5
        cGUiOiAiYXNzaXN0YW50IiwgImFnZW50X2lkIjogImExIiwgInJ1bl9pZCI6ICJyMSIsICJtZXNz
        YWdlIjogeyJyb2xlIjogImFzc2lzdGFudCIsICJjb250ZW50IjogW3sidHlwZSI6ICJ0ZXh0Iiwg
        InRleHQiOiAiYGBgY3Vyc29ybG9vcC12ZXJkaWN0XG57XCJjb21wbGV0ZVwiOiB0cnVlLCBcInN1
        bW1hcnlcIjogXCJUaWR5LlwifVxuYGBgIn1dfX19fQAAAABjeyJyZXN1bHQiOiB7InJlc3VsdCI6
        IHsicnVuSWQiOiAicjEiLCAiYWdlbnRJZCI6ICJhMSIsICJzdGF0dXMiOiAiUlVOX0xJRkVDWUNM
        RV9TVEFUVVNfRklOSVNIRUQifX19AgAAAAJ7fQ==
    headers:
      content-type:
      - application/connect+json
    http_version: HTTP/1.0
    status:
      code: 200
      message: OK
- request:
    body: '{"agentId": "a1"}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/GetUsage
  response:
    body:
      string: '{"usage": {"cost": {"chargedCents": 200}}}'
    headers:
      content-type:
      - application/json
    http_version: HTTP/1.0
    status:
      code: 200
      message: OK
- request:
    body: '{"agentId": "a1"}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/CloseAgent
  response:
    body:
      string: '{}'
    headers:
      content-type:
      - application/json
    http_version: HTTP/1.0
    status:
      code: 200
      message: OK
version: 1
