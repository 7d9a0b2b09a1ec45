"""Attribute names. Those of `gen_ai` follow release 1.41 of OpenTelemetry's semantic conventions."""

SCHEMA_URL = "https://opentelemetry.io/schemas/1.41.0"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
AGENT = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"
ERROR_TYPE = "error.type"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
HTTP_STATUS = "http.response.status_code"

REQUEST_MODEL = "gen_ai.request.model"
REQUEST_STREAM = "gen_ai.request.stream"
STOP_SEQUENCES = "gen_ai.request.stop_sequences"
# By the name that an API has for each.
REQUEST_FLOATS = {
    name: f"gen_ai.request.{name}"
    for name in ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
}
REQUEST_INTEGERS = {
    **dict.fromkeys(
        ("max_tokens", "max_completion_tokens", "max_output_tokens"), "gen_ai.request.max_tokens"
    ),
    "seed": "gen_ai.request.seed",
    "n": "gen_ai.request.choice.count",
}

RESPONSE_ID = "gen_ai.response.id"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_TYPE = "gen_ai.tool.type"

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

EVALUATION = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_VALUE = "gen_ai.evaluation.score.value"
EVALUATION_LABEL = "gen_ai.evaluation.score.label"
EVALUATION_EXPLANATION = "gen_ai.evaluation.explanation"

TOKEN_USAGE_METRIC = "gen_ai.client.token.usage"
DURATION_METRIC = "gen_ai.client.operation.duration"
FIRST_CHUNK_METRIC = "gen_ai.client.operation.time_to_first_chunk"
TOKEN_TYPE = "gen_ai.token.type"

# What Phoenix and Langfuse read for their lists of traces and sessions.
SESSION = "session.id"
INPUT_VALUE = "input.value"
OUTPUT_VALUE = "output.value"
PHOENIX_KIND = "openinference.span.kind"

SIDE_CALL = "runback.side_call"
SHORTCUT = "runback.shortcut"
SAVED_TOKENS = "runback.shortcut.estimated_saving.tokens"
SAVED_COST = "runback.shortcut.estimated_saving.cost"
SAVED_SECONDS = "runback.shortcut.estimated_saving.seconds"
SHADOW_AGREED = "runback.shadow.agreed"
SHADOW_DISAGREED = "runback.shadow.disagreed"
SHORTCUT_CALLS_METRIC = "runback.shortcut.calls"
CALL_ID = "runback.call.id"
COST = "runback.cost"
CONVERSATION_INFERRED = "runback.conversation.inferred"
TURN = "runback.turn"
TURN_UNFINISHED = "runback.turn.unfinished"
TASK = "runback.task"
TAGS = "runback.tags"
OUTCOME = "runback.outcome"
TOOL_INFERRED = "runback.tool.inferred"
TOOL_UNANSWERED = "runback.tool.result_missing"
TOOL_SOURCE = "runback.tool.source"
UNTIMED = "runback.untimed"
CONTENT_OMITTED = "runback.content_omitted"
CONTENT_WITHHELD = "runback.content_withheld"
RUN = "runback.run"
ARM = "runback.arm"
PILOT = "runback.pilot"
SCENARIO = "runback.scenario"
TRIAL = "runback.trial"
JOB = "runback.job"
VERDICT = "runback.verdict"
CALLER = "runback.caller"
