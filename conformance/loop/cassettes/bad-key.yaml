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
      string: "\x02\0\0\0O{\"error\": {\"code\": \"unauthenticated\", \"message\":
        \"Unknown key\", \"details\": []}}"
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
