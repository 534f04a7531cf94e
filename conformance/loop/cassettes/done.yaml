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
    body: "\0\0\0\x031{\"agentId\": \"a1\", \"message\": {\"text\": \"You are working
      unattended on the plan in plan.md.\\nNobody will answer questions. Where something
      is unclear, choose, state your assumption and go on.\\nWhen you finish an item,
      tick its box in that file. The file alone says which items are done.\\nDo not
      remove or reword an item: it counts only when it is ticked with its original
      text.\\nEnd each turn with a verdict in this form:\\n```cursorloop-verdict\\n{\\\"complete\\\":
      <true or false>, \\\"remaining_work\\\": [<strings>], \\\"blocked_on\\\": <null
      or a string>, \\\"summary\\\": <a string>}\\n```\\nUse blocked_on only for an
      outside obstacle that you cannot remove: it ends the run.\\nIf you cannot write
      a verdict and all is done, write CURSORLOOP_TASK_FULLY_COMPLETE alone on a line
      instead.\\n\\nTidy up.\"}, \"options\": {\"apiKey\": \"<key>\"}}"
    headers:
      content-type:
      - application/connect+json
    method: POST
    uri: http://127.0.0.1:9/sdk.v1.SdkAgentService/Send
  response:
    body:
      string: !!binary |
        AAAAAL57InNka01lc3NhZ2UiOiB7InR5cGUiOiAiYXNzaXN0YW50IiwgIm1lc3NhZ2UiOiB7InR5
        cGUiOiAiYXNzaXN0YW50IiwgImFnZW50X2lkIjogImExIiwgInJ1bl9pZCI6ICJyMSIsICJtZXNz
        YWdlIjogeyJyb2xlIjogImFzc2lzdGFudCIsICJjb250ZW50IjogW3sidHlwZSI6ICJ0ZXh0Iiwg
        InRleHQiOiAiV29ya2luZy4ifV19fX19AAAAAGN7InJlc3VsdCI6IHsicmVzdWx0IjogeyJydW5J
        ZCI6ICJyMSIsICJhZ2VudElkIjogImExIiwgInN0YXR1cyI6ICJSVU5fTElGRUNZQ0xFX1NUQVRV
        U19GSU5JU0hFRCJ9fX0CAAAAAnt9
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
    body: !!binary |
      AAAAAI57ImFnZW50SWQiOiAiYTEiLCAibWVzc2FnZSI6IHsidGV4dCI6ICJDb250aW51ZSB3aXRo
      IHRoZSBwbGFuIGluIHBsYW4ubWQsIGFuZCBlbmQgeW91ciB0dXJuIHdpdGggYSB2ZXJkaWN0LiJ9
      LCAib3B0aW9ucyI6IHsiYXBpS2V5IjogIjxrZXk+In19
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
      string: '{"usage": {"cost": {"chargedCents": 400}}}'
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
