# Rules in Kingfisher's format for secrets that its catalog misses. The first group is the secret.
# scanner.py filters the matches of `password`, `credential` and `bearer-token` further.
rules:
  - name: Anthropic key or OAuth token of any length
    id: custom.anthropic-api-key
    pattern: '(sk-ant-[a-z]{2,8}[0-9]{2}-[A-Za-z0-9_-]{20,})'
    min_entropy: 3.5
    confidence: high
  - name: OpenAI key of any length, or a compatible provider's
    id: custom.openai-api-key
    pattern: '\b(sk-(?:(?:proj|svcacct|admin)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{32,}))'
    min_entropy: 3.5
    confidence: high
  - name: AWS access key ID without its secret key
    id: custom.aws-access-token
    pattern: '\b((?:AKIA|ASIA)[A-Z0-9]{16})\b'
    min_entropy: 2.8
    confidence: high
  - name: Hugging Face token with digits
    id: custom.huggingface-access-token
    pattern: '\b(hf_[A-Za-z0-9]{30,})'
    min_entropy: 3.5
    confidence: high
  - name: Private key without its last lines
    id: custom.private-key
    pattern: '(-----BEGIN[ A-Z0-9]{0,30}PRIVATE KEY(?: BLOCK)?-----)'
    min_entropy: 0.1
    confidence: high
  - name: Private key without its first lines
    id: custom.private-key.2
    pattern: '(-----END[ A-Z0-9]{0,30}PRIVATE KEY(?: BLOCK)?-----)'
    min_entropy: 0.1
    confidence: high
  - name: Authorization header
    id: custom.bearer-token
    pattern: '(?i)(?:\bbearer|authorization\\?["'']?[:=] ?\\?["'']?(?:basic|token)) ([A-Za-z0-9_.~+/=-]{16,})'
    min_entropy: 3.0
    confidence: high
  - name: Password in a URL
    id: custom.password.2
    pattern: '://[^\s:/@"''\\]{0,64}:([^\s/@"''\\]{4,128})@[A-Za-z0-9\[]'
    min_entropy: 1.5
    confidence: high
  - name: Value assigned to a password
    id: custom.password
    pattern: '(?i)(?:password|passwd|passphrase|_pass|_pwd)\\?["'']?[ \t]?(?::=|[:=])[ \t]?\\?["'']?([^\s"''`\\]{4,})'
    min_entropy: 1.5
    confidence: high
  - name: Value assigned to a key, token or secret
    id: custom.credential
    pattern: '(?i)(?:secret|token|credential|(?:api|access|secret|private|auth|signing|encryption)[_-]?key|[?&](?:key|sig|signature))\\?["'']?[ \t]?(?::=|[:=])[ \t]?\\?["'']?([A-Za-z0-9_.~+/=%!@#$^*-]{12,})'
    min_entropy: 3.0
    confidence: high
