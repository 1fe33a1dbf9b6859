openapi: 3.1.0
info:
  title: Ragtime
  version: "1"
  description: >-
    The routes of Ragtime's HTTP and HTTPS ports. Where a request may leave out `model`, the query
    may name it, as in /embed?model=NAME. Otherwise, the only model that fits the route answers.
    A model's name may hold slashes, and /versions/VERSION may follow it under /v2/models.
security: [{}, {token: []}]

paths:
  /v1/embeddings:
    post:
      summary: Embeds texts, as OpenAI does
      parameters: &call_parameters
        - {name: Ragtime-Priority, in: header, description: 1 goes first., schema: {type: integer, minimum: 0}}
        - {name: Ragtime-Timeout, in: header, description: In seconds., schema: {type: number, exclusiveMinimum: 0}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [input]
              properties:
                input: {$ref: "#/components/schemas/TextsOrIds"}
                dimensions: {$ref: "#/components/schemas/Count"}
                encoding_format: {enum: [float, base64, null]}
      responses:
        "200":
          description: A vector for each text, in their order.
          content:
            application/json:
              schema:
                type: object
                required: [object, data, model, usage]
                properties:
                  object: {const: list}
                  model: {type: string}
                  data:
                    type: array
                    items:
                      type: object
                      required: [object, index, embedding]
                      properties:
                        object: {const: embedding}
                        index: {type: integer}
                        embedding: {oneOf: [{$ref: "#/components/schemas/Vector"}, {type: string}]}
                  usage:
                    type: object
                    required: [prompt_tokens, total_tokens]
                    properties: {prompt_tokens: {type: integer}, total_tokens: {type: integer}}
        default: {$ref: "#/components/responses/OpenAiError"}
  /v1/chat/completions:
    post:
      summary: Answers messages, as OpenAI does
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/GenerationOptions"}]
              required: [messages]
              properties:
                messages:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [role, content]
                    properties:
                      role: {enum: [system, developer, user, assistant]}
                      content: {anyOf: [{type: string}, {type: array, items: {type: object, required: [type, text]}}]}
                max_completion_tokens: {$ref: "#/components/schemas/Count"}
                logprobs: {$ref: "#/components/schemas/Switch"}
                top_logprobs: {type: [integer, "null"], minimum: 0, maximum: 20}
      responses:
        "200": {$ref: "#/components/responses/Completion"}
        default: {$ref: "#/components/responses/OpenAiError"}
  /v1/completions:
    post:
      summary: Goes on from prompts, as OpenAI does
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/GenerationOptions"}]
              required: [prompt]
              properties:
                prompt: {$ref: "#/components/schemas/TextsOrIds"}
                echo: {$ref: "#/components/schemas/Switch"}
                logprobs: {description: "How many of the likeliest tokens to score, up to 20."}
      responses:
        "200": {$ref: "#/components/responses/Completion"}
        default: {$ref: "#/components/responses/OpenAiError"}
  /v1/models:
    get:
      summary: Lists the models that are served, as OpenAI does
      responses:
        "200":
          description: The models.
          content:
            application/json:
              schema:
                type: object
                required: [object, data]
                properties: {data: {type: array, items: {$ref: "#/components/schemas/OpenAiModel"}}}
        default: {$ref: "#/components/responses/OpenAiError"}
  /v1/models/{model}:
    get:
      summary: Says whether a model is served, as OpenAI does
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200":
          description: The model.
          content: {application/json: {schema: {$ref: "#/components/schemas/OpenAiModel"}}}
        default: {$ref: "#/components/responses/OpenAiError"}

  /embed:
    post:
      summary: Embeds texts, as text-embeddings-inference does
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties:
                inputs: {$ref: "#/components/schemas/TextsOrIds"}
                normalize: {type: [boolean, "null"], default: true}
                dimensions: {$ref: "#/components/schemas/Count"}
      responses:
        "200":
          description: A vector for each text.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Vector"}}}}
        default: {$ref: "#/components/responses/TextError"}
  /embed_all:
    post:
      summary: Gives a vector for each token
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties: {inputs: {$ref: "#/components/schemas/TextsOrIds"}}
      responses:
        "200":
          description: The vectors of each text.
          content:
            application/json:
              schema: {type: array, items: {type: array, items: {$ref: "#/components/schemas/Vector"}}}
        default: {$ref: "#/components/responses/TextError"}
  /embed_sparse:
    post:
      summary: Gives SPLADE's weight for each term of the vocabulary that has one
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties: {inputs: {$ref: "#/components/schemas/TextsOrIds"}}
      responses:
        "200":
          description: The terms of each text.
          content:
            application/json:
              schema: {type: array, items: {type: array, items: {type: object, required: [index, value]}}}
        default: {$ref: "#/components/responses/TextError"}
  /similarity:
    post:
      summary: Gives the cosine of one text to each of the others
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties:
                inputs:
                  type: object
                  required: [source_sentence, sentences]
                  properties:
                    source_sentence: {type: string}
                    sentences: {$ref: "#/components/schemas/Texts"}
      responses:
        "200":
          description: The cosines.
          content: {application/json: {schema: {$ref: "#/components/schemas/Vector"}}}
        default: {$ref: "#/components/responses/TextError"}
  /rerank:
    post:
      summary: Ranks texts for a query, as text-embeddings-inference does
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [query, texts]
              properties:
                query: {type: string}
                texts: {$ref: "#/components/schemas/Texts"}
                raw_scores: {$ref: "#/components/schemas/Switch"}
                return_text: {$ref: "#/components/schemas/Switch"}
      responses:
        "200":
          description: The best text comes first.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [index, score]
                  properties: {index: {type: integer}, score: {$ref: "#/components/schemas/Float"}, text: {type: string}}
        default: {$ref: "#/components/responses/TextError"}
  /predict:
    post:
      summary: Classifies texts, or finds labelled spans in them
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties:
                inputs:
                  description: A list of two texts is one pair. Only a list of lists is a batch.
                  anyOf:
                    - $ref: "#/components/schemas/TextOrPair"
                    - {type: array, minItems: 1, items: {$ref: "#/components/schemas/TextOrPair"}}
                raw_scores: {$ref: "#/components/schemas/Switch"}
      responses:
        "200":
          description: The labels from the highest score down, or the spans. A batch gets a list of those.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Labels"
                  - {type: array, items: {$ref: "#/components/schemas/Labels"}}
        default: {$ref: "#/components/responses/TextError"}
  /tokenize:
    post:
      summary: Gives each text's tokens, with their offsets in bytes
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [inputs]
              properties:
                inputs:
                  anyOf: [{type: string}, {type: array, minItems: 1, items: {$ref: "#/components/schemas/TextOrPair"}}]
                add_special_tokens: {type: [boolean, "null"], default: true}
      responses:
        "200":
          description: The tokens of each text.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: array
                  items:
                    type: object
                    required: [id, text, special, start, stop]
                    properties:
                      id: {type: integer}
                      text: {type: string}
                      special: {type: boolean}
                      start: {type: [integer, "null"]}
                      stop: {type: [integer, "null"]}
        default: {$ref: "#/components/responses/TextError"}
  /decode:
    post:
      summary: Turns token ids into texts
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ids]
              properties:
                model: {$ref: "#/components/schemas/Name"}
                ids: {anyOf: [{$ref: "#/components/schemas/Ids"}, {type: array, items: {$ref: "#/components/schemas/Ids"}}]}
                skip_special_tokens: {type: [boolean, "null"], default: true}
      responses:
        "200":
          description: A text for each list of ids.
          content: {application/json: {schema: {$ref: "#/components/schemas/Texts"}}}
        default: {$ref: "#/components/responses/TextError"}
  /info:
    get:
      summary: Describes a model, as text-embeddings-inference does
      parameters: [{name: model, in: query, schema: {type: string}}]
      responses:
        "200":
          description: The model and its limits.
          content:
            application/json:
              schema: {type: object, required: [model_id, model_dtype, model_type, max_input_length, version]}
        default: {$ref: "#/components/responses/TextError"}
  /health:
    get:
      summary: Says whether the server is ready
      security: []
      responses:
        "200": {$ref: "#/components/responses/Readiness"}
        default: {$ref: "#/components/responses/TextError"}

  /v1/rerank: &cohere
    post:
      summary: Ranks documents for a query, as Cohere and Jina do
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/TextOptions"}]
              required: [query, documents]
              properties:
                query: {type: string}
                documents:
                  type: array
                  minItems: 1
                  items: {anyOf: [{type: string}, {type: object, required: [text], properties: {text: {type: string}}}]}
                top_n: {$ref: "#/components/schemas/Count"}
                return_documents: {$ref: "#/components/schemas/Switch"}
                max_tokens_per_doc: {$ref: "#/components/schemas/Count"}
      responses:
        "200":
          description: The best document comes first.
          content:
            application/json:
              schema:
                type: object
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      required: [index, relevance_score]
                      properties:
                        index: {type: integer}
                        relevance_score: {$ref: "#/components/schemas/Float"}
                        document: {type: object, properties: {text: {type: string}}}
        default:
          description: An error.
          content: {application/json: {schema: {type: object, required: [message], properties: {message: {type: string}}}}}
  /v2/rerank: *cohere

  /ragtime/v1/predict:
    post:
      summary: Runs a model on sequences or texts, and gives padded tensors with masks
      parameters: *call_parameters
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [model]
              additionalProperties: false
              properties:
                model: {type: string}
                version: {$ref: "#/components/schemas/Name"}
                inputs:
                  description: Each input's sequences, or only the sequences if the model needs one input.
                  anyOf:
                    - {type: [object, "null"], additionalProperties: {$ref: "#/components/schemas/Numbers"}}
                    - {type: array, items: {anyOf: [{$ref: "#/components/schemas/Numbers"}, {$ref: "#/components/schemas/Sparse"}]}}
                texts: {type: [array, "null"], items: {$ref: "#/components/schemas/TextOrPair"}}
                truncate: {$ref: "#/components/schemas/Switch"}
                prompt_name: {$ref: "#/components/schemas/Name"}
                priority: {type: [integer, "null"], minimum: 0}
                sequence_id:
                  description: With an id, the request is the next chunk of a sequence whose state the server holds.
                  anyOf: [{type: [string, "null"]}, {type: integer, minimum: 0}]
                sequence_start: {$ref: "#/components/schemas/Switch"}
                sequence_end: {$ref: "#/components/schemas/Switch"}
                sequence_chunk: {type: [integer, "null"], minimum: 0}
                gradient: {$ref: "#/components/schemas/Gradient"}
                outputs:
                  type: [array, "null"]
                  items:
                    anyOf:
                      - type: string
                      - type: object
                        additionalProperties: false
                        properties:
                          name: {$ref: "#/components/schemas/Name"}
                          padding_value: {type: [number, "null"]}
                          omit_mask: {$ref: "#/components/schemas/Switch"}
                          reduction: {enum: [none, mean, max, first, last, argmax, null]}
                          nonzeros: {$ref: "#/components/schemas/Switch"}
                          normalize: {$ref: "#/components/schemas/Switch"}
      responses:
        "200":
          description: The outputs, by name.
          content:
            application/json:
              schema:
                type: object
                required: [model, version, filled_inputs, outputs]
                properties:
                  filled_inputs: {type: array, items: {type: string}}
                  outputs:
                    type: object
                    additionalProperties:
                      type: object
                      required: [datatype, shape, sequence_shapes, values]
                      properties:
                        datatype: {type: string}
                        shape: {$ref: "#/components/schemas/Shape"}
                        sequence_shapes: {type: array, items: {$ref: "#/components/schemas/Shape"}}
                        values: {type: array}
                        mask: {type: array, items: {type: array, items: {type: boolean}}}
                        sequence_axis: {type: integer}
                  spans: &spans
                    type: array
                    items: {type: array, items: {type: object, required: [label, score, text, start, end, in_pair]}}
                  attributions: *spans
        default: {$ref: "#/components/responses/Error"}
  /ragtime/v1/models:
    get:
      summary: Lists all models, with their states, inputs and outputs
      responses:
        "200":
          description: An entry for each version.
          content:
            application/json:
              schema:
                type: object
                required: [models]
                properties: {models: {type: array, items: {type: object, required: [name, version, state, reason]}}}
        default: {$ref: "#/components/responses/Error"}

  /v2:
    get:
      summary: Describes the server
      responses:
        "200":
          description: The server.
          content: {application/json: {schema: {type: object, required: [name, version, extensions]}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/health/live:
    get:
      summary: Says that the server is alive
      security: []
      responses:
        "200":
          description: It is.
          content: {application/json: {schema: {type: object, required: [live]}}}
  /v2/health/ready:
    get:
      summary: Says whether the server is ready
      security: []
      responses:
        "200": {$ref: "#/components/responses/Readiness"}
        "400": {$ref: "#/components/responses/Readiness"}
  /v2/models/{model}/ready:
    get:
      summary: Says whether a model is ready
      security: []
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200": {$ref: "#/components/responses/Readiness"}
        "400": {$ref: "#/components/responses/Readiness"}
        "404": {$ref: "#/components/responses/Readiness"}
  /v2/models/{model}:
    get:
      summary: Describes a model's tensors
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200":
          description: The model.
          content: {application/json: {schema: {type: object, required: [name, versions, platform, inputs, outputs]}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/models/{model}/config:
    get:
      summary: Gives a model's completed config.pbtxt
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses:
        "200":
          description: The configuration.
          content: {application/json: {schema: {type: object, required: [name, max_batch_size, input, output]}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/models/{model}/stats:
    get:
      summary: Gives a model's statistics
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses: &statistics
        "200":
          description: An entry for each version.
          content: {application/json: {schema: {type: object, required: [model_stats]}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/models/stats:
    get:
      summary: Gives the statistics of all models
      responses: *statistics
  /v2/models/{model}/infer:
    post:
      summary: Runs a model, by the Open Inference Protocol
      description: With the header Inference-Header-Content-Length, binary tensors follow the JSON, as in Triton.
      parameters: [{$ref: "#/components/parameters/Model"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [inputs]
              properties:
                id: {$ref: "#/components/schemas/Name"}
                parameters: {$ref: "#/components/schemas/Parameters"}
                inputs:
                  type: array
                  items:
                    type: object
                    required: [name, datatype, shape]
                    properties:
                      name: {type: string}
                      datatype: {enum: [BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, FP16, BF16, FP32, FP64, BYTES]}
                      shape: {$ref: "#/components/schemas/Shape"}
                      data: {type: array, items: {$ref: "#/components/schemas/Numbers"}}
                      parameters: {$ref: "#/components/schemas/Parameters"}
                outputs:
                  type: [array, "null"]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}, parameters: {$ref: "#/components/schemas/Parameters"}}
      responses:
        "200":
          description: The outputs. Their data is flat.
          content:
            application/json:
              schema:
                type: object
                required: [model_name, model_version, outputs]
                properties: {outputs: {type: array, items: {type: object, required: [name, datatype, shape, data]}}}
            application/octet-stream: {}
        default: {$ref: "#/components/responses/Error"}
  /v2/repository/index:
    post:
      summary: Lists the models that are known or on disk
      requestBody:
        content:
          application/json:
            schema: {type: [object, "null"], properties: {ready: {$ref: "#/components/schemas/Switch"}}}
      responses:
        "200":
          description: The models.
          content: {application/json: {schema: {type: array, items: {type: object, required: [name]}}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/repository/models/{model}/load:
    post:
      summary: Loads or reloads a model, under --allow-load
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses: &change
        "200":
          description: It is done.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /v2/repository/models/{model}/unload:
    post:
      summary: Unloads a model, under --allow-load
      parameters: [{$ref: "#/components/parameters/Model"}]
      responses: *change

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: It is needed under --token-file.}
  parameters:
    Model: {name: model, in: path, required: true, schema: {type: string, minLength: 1}}
  responses:
    Readiness:
      description: Whether it is ready.
      content: {application/json: {schema: {type: object, required: [ready], properties: {ready: {type: boolean}}}}}
    Error:
      description: An error.
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    TextError:
      description: An error.
      content:
        application/json:
          schema:
            type: object
            required: [error, error_type]
            properties: {error: {type: string}, error_type: {enum: [Validation, Overloaded, Unhealthy, Backend]}}
    Completion:
      description: The choices. A stream has such an object in each event, and ends with [DONE].
      content:
        text/event-stream: {}
        application/json:
          schema:
            type: object
            required: [id, object, created, model, choices, usage]
            properties:
              choices: {type: array, items: {type: object, required: [index, finish_reason, logprobs]}}
              usage: {type: object, required: [prompt_tokens, completion_tokens, total_tokens]}
    OpenAiError:
      description: An error.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {type: object, required: [message, type, param, code]}}
  schemas:
    Name: {type: [string, "null"]}
    Switch: {type: [boolean, "null"]}
    Count: {type: [integer, "null"], minimum: 1}
    Float: {anyOf: [{type: number}, {enum: [NaN, Infinity, -Infinity]}]}
    Vector: {type: array, items: {$ref: "#/components/schemas/Float"}}
    Shape: {type: array, items: {type: integer, minimum: 0}}
    Ids: {type: array, items: {type: integer, minimum: 0}}
    Numbers:
      description: A number, a boolean or a string, or nested arrays of them.
      type: [number, boolean, string, array]
    Indices: {anyOf: [{type: integer}, {type: array, items: {type: integer}}]}
    Sparse:
      description: A sequence that is zero but for these values. Those with the same index add up.
      type: object
      required: [indices, values]
      additionalProperties: false
      properties:
        indices: {type: array, items: {$ref: "#/components/schemas/Indices"}}
        values: {type: array, items: {$ref: "#/components/schemas/Float"}}
        shape: {type: [array, "null"], items: {type: integer}}
    Gradient:
      description: Asks how one element of an output, by default the top class, changes with an input.
      type: [object, "null"]
      additionalProperties: false
      properties:
        method: {enum: [plain, times_input, integrated, null]}
        output: {$ref: "#/components/schemas/Name"}
        input: {$ref: "#/components/schemas/Name"}
        element: {anyOf: [{$ref: "#/components/schemas/Indices"}, {type: "null"}]}
        elements: {type: [array, "null"], items: {$ref: "#/components/schemas/Indices"}}
        points: {type: [integer, "null"], minimum: 1}
    Parameters: {type: [object, "null"]}
    Texts: {type: array, minItems: 1, items: {type: string}}
    TextOrPair: {anyOf: [{type: string}, {type: array, minItems: 1, maxItems: 2, items: {type: string}}]}
    TextsOrIds:
      anyOf:
        - type: string
        - $ref: "#/components/schemas/Ids"
        - {type: array, minItems: 1, items: {anyOf: [{type: string}, {$ref: "#/components/schemas/Ids"}]}}
    TextOptions:
      type: object
      properties:
        model: {$ref: "#/components/schemas/Name"}
        truncate: {$ref: "#/components/schemas/Switch"}
        truncation_direction: {enum: [left, right, Left, Right, null]}
        prompt_name: {$ref: "#/components/schemas/Name"}
    GenerationOptions:
      type: object
      properties:
        model: {$ref: "#/components/schemas/Name"}
        stream: {$ref: "#/components/schemas/Switch"}
        stream_options: {type: [object, "null"], properties: {include_usage: {$ref: "#/components/schemas/Switch"}}}
        n: {type: [integer, "null"], minimum: 1, maximum: 128}
        max_tokens: {type: [integer, "null"], minimum: 0}
        min_tokens: {type: [integer, "null"], minimum: 0}
        stop: {type: [string, array, "null"], items: {type: string}}
        stop_token_ids: {type: [array, "null"], items: {type: integer}}
        ignore_eos: {$ref: "#/components/schemas/Switch"}
        seed: {type: [integer, "null"]}
        temperature: &number {type: [number, "null"]}
        top_k: {type: [integer, "null"], minimum: -1}
        top_p: *number
        min_p: *number
        presence_penalty: *number
        frequency_penalty: *number
        repetition_penalty: *number
        logit_bias: {type: [object, "null"], additionalProperties: {type: number}}
        cache_salt: {$ref: "#/components/schemas/Name"}
    Labels:
      type: array
      items:
        anyOf:
          - {type: object, required: [label, score]}
          - {type: object, required: [entity_group, score, word, start, end]}
    OpenAiModel: {type: object, required: [id, object, created, owned_by]}
