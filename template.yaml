AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Bellhook, which delivers contract and application events as webhooks, streams and messages

Parameters:
  AlarmEmail:
    Type: String
    Default: ""
    Description: Where alarms go. Blank sends them nowhere.
  AccountQuota:
    Type: String
    Default: "10"
    AllowedValues: ["10", "1000"]
    Description: How many Lambda functions the account may run at once. 1000 sizes the stack for 5,000 events a second, and warms the table for a one-time charge.
  QueueConcurrency:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 1000
    Description: How many copies of fanout and of each delivery function may run, from 2. 0 follows AccountQuota.
  StreamSlots:
    Type: Number
    Default: 2
    MinValue: 1
    MaxValue: 10000
    Description: How many streams may be open at once. Each holds a function.
  RequestsPerSecond:
    Type: Number
    Default: 0
    MinValue: 0
    Description: Above this, the HTTP API answers 429. 0 follows AccountQuota.
  LogRetentionDays:
    Type: Number
    Default: 14
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 180, 365]
  LogFilter:
    Type: String
    Default: info
    AllowedValues: [warn, info, "info,trail=debug", debug]
    Description: With trail=debug, the log follows each event by its id, which costs about $0.50 a million.
  EventRetentionDays:
    Type: Number
    Default: 7
    MinValue: 1
    MaxValue: 3650
  MaxSubscriptionsPerUser:
    Type: Number
    Default: 50
    MinValue: 1
    MaxValue: 100000
  ArchiveAfterMs:
    Type: Number
    Default: 604800000
    MinValue: 0
    MaxValue: 315360000000
  ArchiveDeleteAfterMs:
    Type: Number
    Default: 7776000000
    MinValue: 0
    MaxValue: 315360000000
    Description: 0 is never.
  CorsOrigins:
    Type: String
    Default: ""
    AllowedPattern: (https?://[A-Za-z0-9.-]+(:[0-9]{1,5})?/?(, ?|$))*
    Description: Origins whose pages may call the API, such as https://app.example, with commas between.
  PublicFeed:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Lets anyone read the contract events, health and delivery counts of the user global, with no key.
  MainnetRpcSecretArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:.+)?
    Description: A Secrets Manager secret with the default RPC for mainnet. Its first line is the URL, and any others are headers. Blank makes each source give its own.
  PortalName:
    Type: String
    Default: Webhooks
    Description: The name at the top of the customer portal.
  PortalLogoUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[A-Za-z0-9.-]+(:[0-9]{1,5})?/[^ ]*)?
    Description: The image beside that name.
  PortalColor:
    Type: String
    Default: "#3e63dd"
    AllowedPattern: "#?[0-9A-Fa-f]{6}"
    Description: The colour of the portal's buttons and links.
  PortalEmbedOrigins:
    Type: String
    Default: ""
    AllowedPattern: (https?://[A-Za-z0-9.-]+(:[0-9]{1,5})?/?(, ?|$))*
    Description: Origins whose pages may show the portal in a frame, with commas between.
  PortalBaseUrl:
    Type: String
    Default: ""
    AllowedPattern: (https://[A-Za-z0-9.-]+(:[0-9]{1,5})?(/[^ ]*)?)?
    Description: Where customers reach this API, if not at the address that your application calls.
  EmailFrom:
    Type: String
    Default: ""
    AllowedPattern: '|[^@<> ]+@[^@<> ]+|[^@<>,]* <[^@<> ]+@[^@<> ]+>'
    Description: Turns email on, and is its sender's address. Without a mail server, SES has to have verified it.
  SmtpUrlSecretArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:.+)?
    Description: A Secrets Manager secret whose text is like smtps://user:password@host. Blank uses SES.
  ProxyUrlSecretArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:secretsmanager:.+)?
    Description: A Secrets Manager secret whose text is like https://user:password@host:3128. Requests to users' URLs leave by that proxy.
  ProxyResolvesNames:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Gives the proxy host names instead of checked addresses. It must then refuse private addresses itself.
  EncryptionKeyLabel:
    Type: String
    Default: AWSCURRENT
    MinLength: 1
    Description: The staging label of the encryption key's version that encrypts. Change it only as docs/operations.md says.
  SecondaryEncryptionKeyLabel:
    Type: String
    Default: ""
    Description: The staging label of a second version, which only decrypts. Blank unless the key is being changed.
  SmsEnabled:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  SqsQueueArns:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:sqs:[a-z0-9-]+:[0-9]+:[A-Za-z0-9._-]+(,|$))*
    Description: Queues in this region that users may deliver to, with commas and no spaces between.
  EventBusArns:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:events:[^, ]+(,|$))*
    Description: Buses in this region that users may deliver to, with commas and no spaces between.
  LocalPeerId:
    Type: String
    Default: ""
    Description: Only for peer sync.
  LocalPeerUrl:
    Type: String
    Default: ""
    AllowedPattern: (https?://[^ ]+)?
    Description: Only for peer sync.

# An invalid setting would stop the functions from starting, so these rules reject it at deployment.
Rules:
  SmtpNeedsSender:
    RuleCondition: !Not [!Equals [!Ref SmtpUrlSecretArn, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref EmailFrom, ""]]
        AssertDescription: SmtpUrlSecretArn needs EmailFrom.
  # A stack that began at version 0.1 keeps that version's defaults as its own values.
  OldDefaultsDoNotLimitALargeStack:
    RuleCondition: !Equals [!Ref AccountQuota, "1000"]
    Assertions:
      - Assert: !Not [!Or [!Equals [!Ref QueueConcurrency, "2"], !Equals [!Ref RequestsPerSecond, "100"]]]
        AssertDescription: With AccountQuota=1000, also give QueueConcurrency=0 and RequestsPerSecond=0.
  ConcurrencyStartsAtTwo:
    Assertions:
      - Assert: !Not [!Equals [!Ref QueueConcurrency, "1"]]
        AssertDescription: QueueConcurrency is 0, or at least 2.

# The sizes for each AccountQuota, chosen with the model in tests/aws-model. Memory is in MB, and buys processor time too.
Mappings:
  Sizes:
    "10":
      RequestsPerSecond: 75
      RequestBurst: 20
      StreamRequestsPerSecond: 5
      ApiMemory: 128
      FanoutMemory: 128
      FanoutCopies: 2
      WebhookMemory: 128
      WebhookCopies: 2
      OtherChannelCopies: 2
      SchedulerMemory: 128
    "1000":
      RequestsPerSecond: 6000
      RequestBurst: 5000
      StreamRequestsPerSecond: 200
      ApiMemory: 512
      FanoutMemory: 1769
      FanoutCopies: 150
      WebhookMemory: 1024
      WebhookCopies: 40
      OtherChannelCopies: 10
      SchedulerMemory: 1024

Conditions:
  IsLarge: !Equals [!Ref AccountQuota, "1000"]
  HasQueueConcurrency: !Not [!Equals [!Ref QueueConcurrency, "0"]]
  HasRequestsPerSecond: !Not [!Equals [!Ref RequestsPerSecond, "0"]]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  HasMainnetRpc: !Not [!Equals [!Ref MainnetRpcSecretArn, ""]]
  UsesSes: !And [!Not [!Equals [!Ref EmailFrom, ""]], !Equals [!Ref SmtpUrlSecretArn, ""]]
  UsesSmtp: !Not [!Equals [!Ref SmtpUrlSecretArn, ""]]
  UsesProxy: !Not [!Equals [!Ref ProxyUrlSecretArn, ""]]
  UsesSms: !Equals [!Ref SmsEnabled, "true"]
  UsesSqs: !Not [!Equals [!Ref SqsQueueArns, ""]]
  UsesEventBridge: !Not [!Equals [!Ref EventBusArns, ""]]

Globals:
  Function:
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [x86_64]
    MemorySize: 128
    # A function retries by sending to its own queue, which Lambda would stop as a loop.
    # The code limits the number of attempts and their age.
    RecursiveLoop: Allow
    # Lambda's own lines for each invocation would add a twentieth to the cost of a delivery.
    LoggingConfig: {LogGroup: !Ref Logs, LogFormat: JSON, ApplicationLogLevel: TRACE, SystemLogLevel: WARN}
    Environment:
      Variables:
        BELLHOOK_ENV: production
        BELLHOOK_LOG: !Ref LogFilter
        BELLHOOK_TABLE: !Ref Table
        BELLHOOK_QUEUE_URL_PREFIX: !Sub https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/${AWS::StackName}-
        BELLHOOK_ADMIN_KEY_SECRET: !Ref AdminKey
        BELLHOOK_ENCRYPTION_KEY_SECRET: !Ref EncryptionKey
        BELLHOOK_ENCRYPTION_KEY_LABEL: !Ref EncryptionKeyLabel
        BELLHOOK_SECONDARY_ENCRYPTION_KEY_LABEL: !Ref SecondaryEncryptionKeyLabel
        BELLHOOK_EVENT_RETENTION_DAYS: !Ref EventRetentionDays
        BELLHOOK_MAX_SUBSCRIPTIONS_PER_USER: !Ref MaxSubscriptionsPerUser
        BELLHOOK_ARCHIVE_AFTER_MS: !Ref ArchiveAfterMs
        BELLHOOK_ARCHIVE_DELETE_AFTER_MS: !Ref ArchiveDeleteAfterMs
        BELLHOOK_CORS_ORIGINS: !Ref CorsOrigins
        BELLHOOK_PUBLIC_FEED: !Ref PublicFeed
        BELLHOOK_PROXY_RESOLVES_NAMES: !Ref ProxyResolvesNames
        BELLHOOK_EMAIL_FROM: !Ref EmailFrom
        BELLHOOK_SMS_ENABLED: !Ref SmsEnabled
        BELLHOOK_SQS_QUEUES: !Ref SqsQueueArns
        BELLHOOK_EVENT_BUSES: !Ref EventBusArns
        BELLHOOK_LOCAL_PEER_ID: !Ref LocalPeerId
        BELLHOOK_LOCAL_PEER_URL: !Ref LocalPeerUrl

Resources:
  # Storage. The table's secrets cannot be read without the encryption key, so both are kept when the stack is deleted.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      # A new table takes 4,000 write units a second, and 12,000 read units.
      WarmThroughput: !If [IsLarge, {WriteUnitsPerSecond: 40000, ReadUnitsPerSecond: 40000}, !Ref AWS::NoValue]
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # A new key is added as another version with a label of its own, and the version in use is never replaced.
  # Leave these properties alone: a change to them can generate a new current version.
  EncryptionKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Encrypts the secrets in Bellhook's table. Never change or rotate it.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  AdminKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: The Bellhook key that may do everything.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  # All functions share one log group, so that one query can trace an event through them.
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  WriteLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: ["logs:CreateLogStream", "logs:PutLogEvents"], Resource: !GetAtt Logs.Arn}]

  # Queues. A function hands a failed message back sooner, so a visibility timeout passes only after a crash.
  # It must be longer than the timeout of the queue's function.

  EventsQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-events.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadEventsQueue.Arn, maxReceiveCount: 10}

  WebhookQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-webhook
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLettersQueue.Arn, maxReceiveCount: 10}

  DiscordQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-discord
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLettersQueue.Arn, maxReceiveCount: 10}

  MessageQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-message
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 360
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLettersQueue.Arn, maxReceiveCount: 10}

  ReplayQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-replay
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 180
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLettersQueue.Arn, maxReceiveCount: 10}

  DeadLettersQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 120

  # A FIFO queue's dead-letter queue has to be FIFO too.
  DeadEventsQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !Sub ${AWS::StackName}-dead-letters.fifo
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 120

  # Functions. Each has an explicit role, because the role that SAM generates may read every queue.

  HttpApi:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !If [HasRequestsPerSecond, !Ref RequestsPerSecond, !FindInMap [Sizes, !Ref AccountQuota, RequestsPerSecond]]
        ThrottlingBurstLimit: !If [HasRequestsPerSecond, !Ref RequestsPerSecond, !FindInMap [Sizes, !Ref AccountQuota, RequestBurst]]

  ApiFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-api}}
    Properties:
      Role: !GetAtt ApiRole.Arn
      MemorySize: !FindInMap [Sizes, !Ref AccountQuota, ApiMemory]
      Timeout: 29
      Environment:
        Variables:
          BELLHOOK_STREAM_URL: !Sub https://${StreamApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/${StreamApi.Stage}
          BELLHOOK_PROXY_URL_SECRET: !Ref ProxyUrlSecretArn
          BELLHOOK_MAINNET_RPC_SECRET: !Ref MainnetRpcSecretArn
          BELLHOOK_PORTAL_NAME: !Ref PortalName
          BELLHOOK_PORTAL_LOGO_URL: !Ref PortalLogoUrl
          BELLHOOK_PORTAL_COLOR: !Ref PortalColor
          BELLHOOK_PORTAL_EMBED_ORIGINS: !Ref PortalEmbedOrigins
          BELLHOOK_PORTAL_BASE_URL: !Ref PortalBaseUrl
      Events:
        Http: {Type: HttpApi, Properties: {ApiId: !Ref HttpApi, TimeoutInMillis: 30000}}

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              # Re-encryption reads the whole table.
              - {Effect: Allow, Action: ["dynamodb:Scan"], Resource: [!GetAtt Table.Arn]}
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn, !GetAtt DeadLettersQueue.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref AdminKey, !Ref EncryptionKey]
              - !If
                - HasMainnetRpc
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref MainnetRpcSecretArn]}
                - !Ref AWS::NoValue
              - !If
                - UsesProxy
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref ProxyUrlSecretArn]}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: ["sqs:GetQueueAttributes"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn, !GetAtt DeadLettersQueue.Arn]

  # An HTTP API cannot stream, and a function URL has no throttle, so streams have a REST API.
  StreamApi:
    Type: AWS::Serverless::Api
    Properties:
      StageName: live
      # Without this, SAM adds a second stage, which has no throttle.
      OpenApiVersion: 3.0.1
      EndpointConfiguration: {Type: REGIONAL}
      MethodSettings:
        - ResourcePath: /*
          HttpMethod: "*"
          ThrottlingRateLimit: !FindInMap [Sizes, !Ref AccountQuota, StreamRequestsPerSecond]
          ThrottlingBurstLimit: !FindInMap [Sizes, !Ref AccountQuota, StreamRequestsPerSecond]
      # A browser never reconnects after a status other than 200, so a throttled client is asked to retry.
      GatewayResponses:
        THROTTLED:
          StatusCode: 200
          ResponseParameters:
            Headers: {Content-Type: "'text/event-stream'", Access-Control-Allow-Origin: "'*'"}
          ResponseTemplates: {application/json: "retry: 5000\n\n"}

  StreamFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-stream}}
    Properties:
      Role: !GetAtt StreamRole.Arn
      Timeout: 70
      Environment:
        Variables:
          BELLHOOK_STREAM_SLOTS: !Ref StreamSlots
          AWS_LAMBDA_HTTP_IGNORE_STAGE_IN_PATH: "true"
      # Neither way in needs IAM authentication, because the function checks an API key or a token.
      Events:
        Http:
          Type: Api
          Properties: {RestApiId: !Ref StreamApi, Path: /events/stream, Method: ANY, ResponseTransferMode: RESPONSE_STREAM, TimeoutInMillis: 70000}
      # Stream tokens of version 0.1.0 came with this URL, and last as long as their keys. It is no longer
      # given out, so nobody knows a new stack's.
      FunctionUrlConfig: {AuthType: NONE, InvokeMode: RESPONSE_STREAM}

  StreamRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref AdminKey, !Ref EncryptionKey]

  IngestFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-ingest}}
    Properties:
      Role: !GetAtt IngestRole.Arn
      Timeout: 20
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLettersQueue.Arn}

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt DeadLettersQueue.Arn]
              # Events are checked against the catalogue's schemas. No other row can be read.
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem"]
                Resource: [!GetAtt Table.Arn]
                Condition:
                  "ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [event-types]}

  PollerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-poller}}
    Properties:
      Role: !GetAtt PollerRole.Arn
      Timeout: 150
      Environment:
        Variables:
          BELLHOOK_PROXY_URL_SECRET: !Ref ProxyUrlSecretArn
          BELLHOOK_MAINNET_RPC_SECRET: !Ref MainnetRpcSecretArn
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  PollerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref EncryptionKey]
              - !If
                - UsesProxy
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref ProxyUrlSecretArn]}
                - !Ref AWS::NoValue
              - !If
                - HasMainnetRpc
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref MainnetRpcSecretArn]}
                - !Ref AWS::NoValue

  FanoutFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-fanout}}
    Properties:
      Role: !GetAtt FanoutRole.Arn
      MemorySize: !FindInMap [Sizes, !Ref AccountQuota, FanoutMemory]
      Timeout: 150
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt EventsQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !If [HasQueueConcurrency, !Ref QueueConcurrency, !FindInMap [Sizes, !Ref AccountQuota, FanoutCopies]]

  FanoutRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt EventsQueue.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn]

  WebhookFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-webhook}}
    Properties:
      Role: !GetAtt WebhookRole.Arn
      MemorySize: !FindInMap [Sizes, !Ref AccountQuota, WebhookMemory]
      # An invocation goes on receiving while it waits for slow receivers, until one to three minutes before this.
      Timeout: 300
      Environment:
        Variables:
          BELLHOOK_PROXY_URL_SECRET: !Ref ProxyUrlSecretArn
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt WebhookQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !If [HasQueueConcurrency, !Ref QueueConcurrency, !FindInMap [Sizes, !Ref AccountQuota, WebhookCopies]]

  WebhookRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt WebhookQueue.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref EncryptionKey]
              - !If
                - UsesProxy
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref ProxyUrlSecretArn]}
                - !Ref AWS::NoValue

  DiscordFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-discord}}
    Properties:
      Role: !GetAtt DiscordRole.Arn
      Timeout: 300
      Environment:
        Variables:
          BELLHOOK_PROXY_URL_SECRET: !Ref ProxyUrlSecretArn
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt DiscordQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !If [HasQueueConcurrency, !Ref QueueConcurrency, !FindInMap [Sizes, !Ref AccountQuota, OtherChannelCopies]]

  DiscordRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt DiscordQueue.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref EncryptionKey]
              - !If
                - UsesProxy
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref ProxyUrlSecretArn]}
                - !Ref AWS::NoValue

  MessageFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-message}}
    Properties:
      Role: !GetAtt MessageRole.Arn
      Timeout: 300
      Environment:
        Variables:
          BELLHOOK_SMTP_URL_SECRET: !Ref SmtpUrlSecretArn
          BELLHOOK_PROXY_URL_SECRET: !Ref ProxyUrlSecretArn
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt MessageQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig:
              MaximumConcurrency: !If [HasQueueConcurrency, !Ref QueueConcurrency, !FindInMap [Sizes, !Ref AccountQuota, OtherChannelCopies]]

  MessageRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt MessageQueue.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn]
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref EncryptionKey]
              - !If
                - UsesProxy
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref ProxyUrlSecretArn]}
                - !Ref AWS::NoValue
              - !If
                - UsesSmtp
                - {Effect: Allow, Action: ["secretsmanager:GetSecretValue"], Resource: [!Ref SmtpUrlSecretArn]}
                - !Ref AWS::NoValue
              - !If
                - UsesSes
                - Effect: Allow
                  Action: ["ses:SendEmail", "ses:SendRawEmail"]
                  Resource:
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*
                    - !Sub arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:configuration-set/*
                - !Ref AWS::NoValue
              # The function reads the account's sending rate. This action cannot be limited to a resource.
              - !If
                - UsesSes
                - {Effect: Allow, Action: ["ses:GetAccount"], Resource: ["*"]}
                - !Ref AWS::NoValue
              # A phone number has no ARN, so this allows everything that is not a topic.
              - !If
                - UsesSms
                - {Effect: Allow, Action: ["sns:Publish"], NotResource: [!Sub "arn:${AWS::Partition}:sns:*:*:*"]}
                - !Ref AWS::NoValue
              - !If
                - UsesSqs
                - {Effect: Allow, Action: ["sqs:SendMessage"], Resource: !Split [",", !Ref SqsQueueArns]}
                - !Ref AWS::NoValue
              - !If
                - UsesEventBridge
                - {Effect: Allow, Action: ["events:DescribeEventBus", "events:PutEvents"], Resource: !Split [",", !Ref EventBusArns]}
                - !Ref AWS::NoValue

  ReplayFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-replay}}
    Properties:
      Role: !GetAtt ReplayRole.Arn
      Timeout: 30
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt ReplayQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: 2}

  ReplayRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              # Erasure reads the whole table.
              - {Effect: Allow, Action: ["dynamodb:Scan"], Resource: [!GetAtt Table.Arn]}
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt ReplayQueue.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt EventsQueue.Arn, !GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn, !GetAtt ReplayQueue.Arn]

  DeadLetterFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-dead-letter}}
    Properties:
      Role: !GetAtt DeadLetterRole.Arn
      Timeout: 70
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  DeadLetterRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt DeadLettersQueue.Arn, !GetAtt DeadEventsQueue.Arn]

  SchedulerFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-scheduler}}
    Properties:
      Role: !GetAtt SchedulerRole.Arn
      MemorySize: !FindInMap [Sizes, !Ref AccountQuota, SchedulerMemory]
      Timeout: 70
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt WebhookQueue.Arn, !GetAtt DiscordQueue.Arn, !GetAtt MessageQueue.Arn]

  ArchiveFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-archive}}
    Properties:
      Role: !GetAtt ArchiveRole.Arn
      Timeout: 900
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(6 hours)}}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  ArchiveRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem"]
                Resource: [!GetAtt Table.Arn]

  PurgeFunction:
    Type: AWS::Serverless::Function
    # Purge is updated last, so that no function of an older version writes rows behind the migration.
    DependsOn: [ApiFunction, FanoutFunction, WebhookFunction, DiscordFunction, MessageFunction, ReplayFunction,
      DeadLetterFunction, SchedulerFunction, ArchiveFunction]
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bellhook-purge}}
    Properties:
      Role: !GetAtt PurgeRole.Arn
      # The timer is frequent so that the migration starts soon after an upgrade. A run ends before the next begins.
      Timeout: 290
      Events:
        Timer: {Type: Schedule, Properties: {Schedule: rate(5 minutes)}}
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  PurgeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument: {Version: "2012-10-17", Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]}
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:Query", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:UpdateItem", "dynamodb:BatchWriteItem"]
                Resource: [!GetAtt Table.Arn]
              # The migration wakes the backlogs of an earlier version's subscriptions, and a stalled erasure is restarted.
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: [!GetAtt ReplayQueue.Arn]
              # Migrating the rows of an earlier version encrypts their URLs.
              - Effect: Allow
                Action: ["secretsmanager:GetSecretValue"]
                Resource: [!Ref EncryptionKey]

  # Alarms

  AlarmTopic:
    Type: AWS::SNS::Topic
    Condition: HasAlarmEmail
    Properties:
      Subscription: [{Protocol: email, Endpoint: !Ref AlarmEmail}]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A message kept failing. Read the logs for why, then send it again from the dashboard.
      Namespace: Bellhook
      MetricName: dead_letters
      Dimensions: [{Name: table, Value: !Ref Table}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  PollerLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A contract has been five minutes behind for ten. Its source says why.
      Namespace: Bellhook
      MetricName: poller_lag_seconds
      Dimensions: [{Name: table, Value: !Ref Table}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  # The next three functions run on timers, so no queue's age shows that they are failing.
  # A failing poller also reports no lag, and a failing dead-letter function counts no dead letters.
  # Each runs every minute, so missing data means that it is throttled or its timer has stopped.
  PollerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The poller keeps failing or is not running, so contracts are not being read. See the logs, and its Throttles metric.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref PollerFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  SchedulerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The scheduler keeps failing or is not running, so notifications are late. See the logs, and its Throttles metric.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref SchedulerFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  DeadLetterErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The dead-letter function keeps failing or is not running, and SQS drops dead letters after 14 days. See the logs, and its Throttles metric.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref DeadLetterFunction}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 2
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  EventsAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Accepted events are not reaching the log.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt EventsQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

  WebhookAgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Deliveries are waiting longer than any delay that was asked for.
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions: [{Name: QueueName, Value: !GetAtt WebhookQueue.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmEmail, [!Ref AlarmTopic], []]

Outputs:
  BaseUrl:
    Description: The API and the dashboard
    Value: !Sub https://${HttpApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  ReadAdminKey:
    Description: Prints the admin key
    Value: !Sub aws secretsmanager get-secret-value --region ${AWS::Region} --secret-id ${AdminKey} --query SecretString --output text
  EncryptionKeyArn:
    Description: The secret to which a new encryption key is added
    Value: !Ref EncryptionKey
  IngestFunctionArn:
    Description: The target for EventBridge rules and direct invocations
    Value: !GetAtt IngestFunction.Arn
  LogGroup:
    Description: Every function's log
    Value: !Ref Logs
