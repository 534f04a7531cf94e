interactions:
- request:
    body: '{"options": {"model": {"id": "auto"}, "apiKey": "<key>", "local": {"cwd":
      ["<workspace>"]}, "tools": {"names": ["read", "grep", "glob", "ls"]}}}'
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
    body: "\0\0\0\0R{\"agentId\": \"a1\", \"message\": {\"text\": \"USER: go\"}, \"options\":
      {\"apiKey\": \"<key>\"}}"
    headers:
      content-type:
      - application/connect+json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/Send
  response:
    body:
      string: !!binary |
        AAAAAHV7InNka01lc3NhZ2UiOiB7InR5cGUiOiAidGhpbmtpbmciLCAibWVzc2FnZSI6IHsidHlw
        ZSI6ICJ0aGlua2luZyIsICJhZ2VudF9pZCI6ICJhMSIsICJydW5faWQiOiAicjEiLCAidGV4dCI6
        ICJobSJ9fX0AAAAAuHsic2RrTWVzc2FnZSI6IHsidHlwZSI6ICJhc3Npc3RhbnQiLCAibWVzc2Fn
        ZSI6IHsidHlwZSI6ICJhc3Npc3RhbnQiLCAiYWdlbnRfaWQiOiAiYTEiLCAicnVuX2lkIjogInIx
        IiwgIm1lc3NhZ2UiOiB7InJvbGUiOiAiYXNzaXN0YW50IiwgImNvbnRlbnQiOiBbeyJ0eXBlIjog
        InRleHQiLCAidGV4dCI6ICJIaSJ9XX19fX0AAAAAgHsicmVzdWx0IjogeyJyZXN1bHQiOiB7InJ1
        bklkIjogInIxIiwgImFnZW50SWQiOiAiYTEiLCAic3RhdHVzIjogIlJVTl9MSUZFQ1lDTEVfU1RB
        VFVTX0ZJTklTSEVEIiwgInVzYWdlIjogeyJpbnB1dFRva2VucyI6IDR9fX19AgAAAAJ7fQ==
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
