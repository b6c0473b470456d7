{{- if .Values.crd.install }}
# Generated from the models by `python -m kubereduce_operator.generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mapreducejobs.kubereduce.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kubereduce.io
  scope: Namespaced
  names:
    kind: MapReduceJob
    plural: mapreducejobs
    singular: mapreducejob
    shortNames:
    - mrj
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Maps
      type: string
      jsonPath: .status.columns.maps
    - name: Reduces
      type: string
      jsonPath: .status.columns.reduces
    - name: Duration
      type: string
      jsonPath: .status.columns.duration
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Step
      type: integer
      jsonPath: .status.step
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A MapReduce job, whose tasks run as pods.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
          spec:
            type: object
            required:
            - output
            properties:
              input:
                description: What the job reads.
                type: object
                properties:
                  paths:
                    description: Files, folders (with subfolders) or globs.
                    type: array
                    items:
                      type: string
                      minLength: 1
                      x-kubernetes-validations:
                      - rule: self.startsWith('s3://')
                        message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                          local ones
                  exclude:
                    description: Globs of files to leave out.
                    type: array
                    items:
                      type: string
                  inline:
                    description: A few lines, in place of `paths`.
                    type: string
                  format:
                    description: 'How records are read. Unset: by each file''s suffix, else text.'
                    type: string
                    enum:
                    - text
                    - keyvalue
                    - csv
                    - jsonl
                    - json
                    - parquet
                    - orc
                    - avro
                    - sequencefile
                    - files
                    - delta
                    - iceberg
                  splitSize:
                    description: Bytes of input for one mapper.
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                    x-kubernetes-int-or-string: true
                    default: 128Mi
                  linesPerSplit:
                    description: Lines for one mapper, in place of `splitSize`.
                    type: integer
                    minimum: 1
                  batchSize:
                    description: 'Rows in each batch for `batch_mapper`. Unset: about 1 MB.'
                    type: integer
                    minimum: 1
                  encoding:
                    description: The encoding of text, CSV and JSON Lines.
                    type: string
                    default: utf-8
                  recordDelimiter:
                    description: 'What ends a text record, such as `\n\n` or `\x1e`. Unset: LF, CRLF or
                      CR.'
                    type: string
                    minLength: 1
                  csv:
                    description: How CSV files are laid out.
                    type: object
                    properties:
                      delimiter:
                        description: 'What separates fields, such as `;`, `\t` or `\001`. Unset: the comma,
                          semicolon, tab, pipe or Ctrl-A of the first rows.'
                        type: string
                        pattern: ^([\s\S]|\\([tnr\\]|[0-3][0-7]{2}|[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))$
                      header:
                        description: Whether each file's first row names columns.
                        type: boolean
                        default: true
                      quoting:
                        description: 'False makes every `"` plain text. Unset: true, but for Hive''s Ctrl-A
                          files.'
                        type: boolean
                      escape:
                        description: 'What makes the next character plain text, such as `\`. `"` means
                          that quotes are only doubled. Unset: the same, but a file that seems to have
                          escapes fails.'
                        type: string
                        pattern: ^([\s\S]|\\([tnr\\]|[0-3][0-7]{2}|[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))$
                      escapeUnquoted:
                        description: 'Whether `escape` applies outside quotes too. Unset: only without
                          `quoting`.'
                        type: boolean
                      nullValues:
                        description: 'What means null in a column with a type other than `string` or `bytes`.
                          Unset: `\N`, `NULL` and `NA`.'
                        type: array
                        items:
                          type: string
                      skipRows:
                        description: Lines to skip at the top of each file.
                        type: integer
                        minimum: 0
                        default: 0
                    default: {}
                  columns:
                    description: Columns to select, and their types.
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The column's name.
                          type: string
                          minLength: 1
                        type:
                          description: 'Its type, such as `int`, `decimal(12,2)` or `list<string>`. Unset:
                            as found.'
                          type: string
                          pattern: ^(string|bytes|bool|date|timestamp|u?int\d*|float\d*|[a-z]+ *[<(].*[>)])$
                  maxBadRecords:
                    description: Records that the whole job may set aside rather than fail.
                    type: integer
                    minimum: 0
                    default: 0
                  allowEmpty:
                    description: Let a path match nothing, and a job that read no record replace an output.
                    type: boolean
                    default: false
                x-kubernetes-validations:
                - rule: (has(self.paths) && size(self.paths) > 0) != has(self.inline)
                  message: set exactly one of paths and inline
                - rule: 'has(self.paths) ? has(oldSelf.paths) && self.paths == oldSelf.paths : !has(oldSelf.paths)'
                  message: input.paths cannot be changed; delete the job and create it again
                - rule: 'has(self.exclude) ? has(oldSelf.exclude) && self.exclude == oldSelf.exclude :
                    !has(oldSelf.exclude)'
                  message: input.exclude cannot be changed; delete the job and create it again
                - rule: 'has(self.inline) ? has(oldSelf.inline) && self.inline == oldSelf.inline : !has(oldSelf.inline)'
                  message: input.inline cannot be changed; delete the job and create it again
                - rule: 'has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)'
                  message: input.format cannot be changed; delete the job and create it again
                - rule: 'has(self.splitSize) ? has(oldSelf.splitSize) && self.splitSize == oldSelf.splitSize
                    : !has(oldSelf.splitSize)'
                  message: input.splitSize cannot be changed; delete the job and create it again
                - rule: 'has(self.linesPerSplit) ? has(oldSelf.linesPerSplit) && self.linesPerSplit ==
                    oldSelf.linesPerSplit : !has(oldSelf.linesPerSplit)'
                  message: input.linesPerSplit cannot be changed; delete the job and create it again
                - rule: 'has(self.batchSize) ? has(oldSelf.batchSize) && self.batchSize == oldSelf.batchSize
                    : !has(oldSelf.batchSize)'
                  message: input.batchSize cannot be changed; delete the job and create it again
                - rule: 'has(self.encoding) ? has(oldSelf.encoding) && self.encoding == oldSelf.encoding
                    : !has(oldSelf.encoding)'
                  message: input.encoding cannot be changed; delete the job and create it again
                - rule: 'has(self.recordDelimiter) ? has(oldSelf.recordDelimiter) && self.recordDelimiter
                    == oldSelf.recordDelimiter : !has(oldSelf.recordDelimiter)'
                  message: input.recordDelimiter cannot be changed; delete the job and create it again
                - rule: 'has(self.csv) ? has(oldSelf.csv) && self.csv == oldSelf.csv : !has(oldSelf.csv)'
                  message: input.csv cannot be changed; delete the job and create it again
                - rule: 'has(self.columns) ? has(oldSelf.columns) && self.columns == oldSelf.columns :
                    !has(oldSelf.columns)'
                  message: input.columns cannot be changed; delete the job and create it again
              inputs:
                description: 'In place of `input`: several by name, each with all its fields.'
                type: object
                maxProperties: 16
                additionalProperties:
                  type: object
                  properties:
                    paths:
                      description: Files, folders (with subfolders) or globs.
                      type: array
                      items:
                        type: string
                        minLength: 1
                        x-kubernetes-validations:
                        - rule: self.startsWith('s3://')
                          message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                            local ones
                    exclude:
                      description: Globs of files to leave out.
                      type: array
                      items:
                        type: string
                    inline:
                      description: A few lines, in place of `paths`.
                      type: string
                    format:
                      description: 'How records are read. Unset: by each file''s suffix, else text.'
                      type: string
                      enum:
                      - text
                      - keyvalue
                      - csv
                      - jsonl
                      - json
                      - parquet
                      - orc
                      - avro
                      - sequencefile
                      - files
                      - delta
                      - iceberg
                    splitSize:
                      description: Bytes of input for one mapper.
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                      x-kubernetes-int-or-string: true
                      default: 128Mi
                    linesPerSplit:
                      description: Lines for one mapper, in place of `splitSize`.
                      type: integer
                      minimum: 1
                    batchSize:
                      description: 'Rows in each batch for `batch_mapper`. Unset: about 1 MB.'
                      type: integer
                      minimum: 1
                    encoding:
                      description: The encoding of text, CSV and JSON Lines.
                      type: string
                      default: utf-8
                    recordDelimiter:
                      description: 'What ends a text record, such as `\n\n` or `\x1e`. Unset: LF, CRLF
                        or CR.'
                      type: string
                      minLength: 1
                    csv:
                      description: How CSV files are laid out.
                      type: object
                      properties:
                        delimiter:
                          description: 'What separates fields, such as `;`, `\t` or `\001`. Unset: the
                            comma, semicolon, tab, pipe or Ctrl-A of the first rows.'
                          type: string
                          pattern: ^([\s\S]|\\([tnr\\]|[0-3][0-7]{2}|[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))$
                        header:
                          description: Whether each file's first row names columns.
                          type: boolean
                          default: true
                        quoting:
                          description: 'False makes every `"` plain text. Unset: true, but for Hive''s
                            Ctrl-A files.'
                          type: boolean
                        escape:
                          description: 'What makes the next character plain text, such as `\`. `"` means
                            that quotes are only doubled. Unset: the same, but a file that seems to have
                            escapes fails.'
                          type: string
                          pattern: ^([\s\S]|\\([tnr\\]|[0-3][0-7]{2}|[0-7]{1,2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}))$
                        escapeUnquoted:
                          description: 'Whether `escape` applies outside quotes too. Unset: only without
                            `quoting`.'
                          type: boolean
                        nullValues:
                          description: 'What means null in a column with a type other than `string` or
                            `bytes`. Unset: `\N`, `NULL` and `NA`.'
                          type: array
                          items:
                            type: string
                        skipRows:
                          description: Lines to skip at the top of each file.
                          type: integer
                          minimum: 0
                          default: 0
                      default: {}
                    columns:
                      description: Columns to select, and their types.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The column's name.
                            type: string
                            minLength: 1
                          type:
                            description: 'Its type, such as `int`, `decimal(12,2)` or `list<string>`.
                              Unset: as found.'
                            type: string
                            pattern: ^(string|bytes|bool|date|timestamp|u?int\d*|float\d*|[a-z]+ *[<(].*[>)])$
                    maxBadRecords:
                      description: Records that the whole job may set aside rather than fail.
                      type: integer
                      minimum: 0
                      default: 0
                    allowEmpty:
                      description: Let a path match nothing, and a job that read no record replace an
                        output.
                      type: boolean
                      default: false
                  x-kubernetes-validations:
                  - rule: (has(self.paths) && size(self.paths) > 0) != has(self.inline)
                    message: set exactly one of paths and inline
                  - rule: 'has(self.paths) ? has(oldSelf.paths) && self.paths == oldSelf.paths : !has(oldSelf.paths)'
                    message: inputs.*.paths cannot be changed; delete the job and create it again
                  - rule: 'has(self.exclude) ? has(oldSelf.exclude) && self.exclude == oldSelf.exclude
                      : !has(oldSelf.exclude)'
                    message: inputs.*.exclude cannot be changed; delete the job and create it again
                  - rule: 'has(self.inline) ? has(oldSelf.inline) && self.inline == oldSelf.inline : !has(oldSelf.inline)'
                    message: inputs.*.inline cannot be changed; delete the job and create it again
                  - rule: 'has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)'
                    message: inputs.*.format cannot be changed; delete the job and create it again
                  - rule: 'has(self.splitSize) ? has(oldSelf.splitSize) && self.splitSize == oldSelf.splitSize
                      : !has(oldSelf.splitSize)'
                    message: inputs.*.splitSize cannot be changed; delete the job and create it again
                  - rule: 'has(self.linesPerSplit) ? has(oldSelf.linesPerSplit) && self.linesPerSplit
                      == oldSelf.linesPerSplit : !has(oldSelf.linesPerSplit)'
                    message: inputs.*.linesPerSplit cannot be changed; delete the job and create it again
                  - rule: 'has(self.batchSize) ? has(oldSelf.batchSize) && self.batchSize == oldSelf.batchSize
                      : !has(oldSelf.batchSize)'
                    message: inputs.*.batchSize cannot be changed; delete the job and create it again
                  - rule: 'has(self.encoding) ? has(oldSelf.encoding) && self.encoding == oldSelf.encoding
                      : !has(oldSelf.encoding)'
                    message: inputs.*.encoding cannot be changed; delete the job and create it again
                  - rule: 'has(self.recordDelimiter) ? has(oldSelf.recordDelimiter) && self.recordDelimiter
                      == oldSelf.recordDelimiter : !has(oldSelf.recordDelimiter)'
                    message: inputs.*.recordDelimiter cannot be changed; delete the job and create it
                      again
                  - rule: 'has(self.csv) ? has(oldSelf.csv) && self.csv == oldSelf.csv : !has(oldSelf.csv)'
                    message: inputs.*.csv cannot be changed; delete the job and create it again
                  - rule: 'has(self.columns) ? has(oldSelf.columns) && self.columns == oldSelf.columns
                      : !has(oldSelf.columns)'
                    message: inputs.*.columns cannot be changed; delete the job and create it again
              output:
                description: What the job writes.
                type: object
                required:
                - path
                properties:
                  format:
                    description: How pairs are written.
                    type: string
                    default: text
                    enum:
                    - text
                    - csv
                    - jsonl
                    - parquet
                    - files
                  compression:
                    description: The codec of the parts.
                    type: string
                    enum:
                    - none
                    - gzip
                    - bzip2
                    - zstd
                    - xz
                    default: none
                  columns:
                    description: Names and types of the fields.
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The column's name.
                          type: string
                          minLength: 1
                        type:
                          description: 'Its type, such as `int`, `decimal(12,2)` or `list<string>`. Unset:
                            as found.'
                          type: string
                          pattern: ^(string|bytes|bool|date|timestamp|u?int\d*|float\d*|[a-z]+ *[<(].*[>)])$
                  partitionBy:
                    description: Columns that become `name=value/` folders.
                    type: array
                    items:
                      type: string
                  path:
                    description: The folder that gets the parts and `_SUCCESS`.
                    type: string
                    minLength: 1
                    x-kubernetes-validations:
                    - rule: self.startsWith('s3://')
                      message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                        local ones
                  overwrite:
                    description: Replace an earlier job's output.
                    type: boolean
                    default: false
                  otherPartitions:
                    description: 'What `overwrite` does with partitions that the job does not write. Unset:
                      the job fails if there are any.'
                    type: string
                    enum:
                    - keep
                    - delete
                  append:
                    description: Add this job's parts to those that are there.
                    type: boolean
                    default: false
                  totalOrder:
                    description: Make the parts, in name order, one sorted whole.
                    type: boolean
                    default: false
                x-kubernetes-validations:
                - rule: '!self.append || !(self.overwrite || has(self.otherPartitions) || self.totalOrder)'
                  message: append cannot go with overwrite, otherPartitions or totalOrder
                - rule: 'has(self.format) ? has(oldSelf.format) && self.format == oldSelf.format : !has(oldSelf.format)'
                  message: output.format cannot be changed; delete the job and create it again
                - rule: 'has(self.compression) ? has(oldSelf.compression) && self.compression == oldSelf.compression
                    : !has(oldSelf.compression)'
                  message: output.compression cannot be changed; delete the job and create it again
                - rule: 'has(self.columns) ? has(oldSelf.columns) && self.columns == oldSelf.columns :
                    !has(oldSelf.columns)'
                  message: output.columns cannot be changed; delete the job and create it again
                - rule: 'has(self.partitionBy) ? has(oldSelf.partitionBy) && self.partitionBy == oldSelf.partitionBy
                    : !has(oldSelf.partitionBy)'
                  message: output.partitionBy cannot be changed; delete the job and create it again
                - rule: 'has(self.path) ? has(oldSelf.path) && self.path == oldSelf.path : !has(oldSelf.path)'
                  message: output.path cannot be changed; delete the job and create it again
                - rule: 'has(self.overwrite) ? has(oldSelf.overwrite) && self.overwrite == oldSelf.overwrite
                    : !has(oldSelf.overwrite)'
                  message: output.overwrite cannot be changed; delete the job and create it again
                - rule: 'has(self.append) ? has(oldSelf.append) && self.append == oldSelf.append : !has(oldSelf.append)'
                  message: output.append cannot be changed; delete the job and create it again
                - rule: 'has(self.totalOrder) ? has(oldSelf.totalOrder) && self.totalOrder == oldSelf.totalOrder
                    : !has(oldSelf.totalOrder)'
                  message: output.totalOrder cannot be changed; delete the job and create it again
              outputs:
                description: More outputs for `context.write`, each with its `format`, `compression`,
                  `columns` and `partitionBy`. They are folders in `output.path`, beside `main`.
                type: object
                maxProperties: 16
                additionalProperties:
                  description: This says how an output's parts are written.
                  type: object
                  properties:
                    format:
                      description: How pairs are written.
                      type: string
                      default: text
                      enum:
                      - text
                      - csv
                      - jsonl
                      - parquet
                      - files
                    compression:
                      description: The codec of the parts.
                      type: string
                      enum:
                      - none
                      - gzip
                      - bzip2
                      - zstd
                      - xz
                      default: none
                    columns:
                      description: Names and types of the fields.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The column's name.
                            type: string
                            minLength: 1
                          type:
                            description: 'Its type, such as `int`, `decimal(12,2)` or `list<string>`.
                              Unset: as found.'
                            type: string
                            pattern: ^(string|bytes|bool|date|timestamp|u?int\d*|float\d*|[a-z]+ *[<(].*[>)])$
                    partitionBy:
                      description: Columns that become `name=value/` folders.
                      type: array
                      items:
                        type: string
                x-kubernetes-validations:
                - rule: '!(''main'' in self)'
                  message: each of outputs needs a name of its own, other than main
              reuse:
                description: Skip each task whose result an earlier job has left.
                type: boolean
                default: false
              workPath:
                description: 'The folder for the job''s code, plans and logs. It keeps them for every
                  job. Unset: one below `KUBEREDUCE_WORK`.'
                type: string
                minLength: 1
                x-kubernetes-validations:
                - rule: self.startsWith('s3://')
                  message: on a cluster a path must start with s3://; `kubereduce submit` uploads local
                    ones
              code:
                description: The job, in Python.
                type: object
                properties:
                  inline:
                    description: The job's Python source.
                    type: string
                  configMap:
                    description: 'A ConfigMap of files: `job.py`, or a single `.py`, is the job.'
                    type: string
                  path:
                    description: A `.py` file, or a `.zip` that holds `job.py` or one package.
                    type: string
                    x-kubernetes-validations:
                    - rule: self.startsWith('s3://')
                      message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                        local ones
                  module:
                    description: A module in the image, or inside `path` or `configMap`.
                    type: string
                  requirements:
                    description: pip requirements.
                    type: array
                    items:
                      type: string
                  files:
                    description: Side files for the working folder; `PATH#NAME` renames one.
                    type: array
                    items:
                      type: string
                      x-kubernetes-validations:
                      - rule: self.startsWith('s3://')
                        message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                          local ones
                  params:
                    description: Strings for `context.params`.
                    type: object
                    additionalProperties:
                      type: string
                  compile:
                    description: False runs every function in the interpreter.
                    type: boolean
                    default: true
                x-kubernetes-validations:
                - rule: '[has(self.inline), has(self.configMap), has(self.path)].exists_one(set, set)
                    ? !(has(self.inline) && has(self.module)) : has(self.module) && !has(self.inline)
                    && !has(self.configMap)'
                  message: set one of inline, configMap, path and module
              streaming:
                description: The job, as shell commands.
                type: object
                properties:
                  mapper:
                    description: 'The map command. Unset: as `cat`.'
                    type: string
                  combiner:
                    description: The combine command.
                    type: string
                  reducer:
                    description: 'The reduce command, or `aggregate`. Unset: the sorted pairs.'
                    type: string
                  files:
                    description: Side files for the working folder; `PATH#NAME` renames one.
                    type: array
                    items:
                      type: string
                      x-kubernetes-validations:
                      - rule: self.startsWith('s3://')
                        message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                          local ones
                  archives:
                    description: Zip or tar files, each unpacked into a folder of its name.
                    type: array
                    items:
                      type: string
                      x-kubernetes-validations:
                      - rule: self.startsWith('s3://')
                        message: on a cluster a path must start with s3://; `kubereduce submit` uploads
                          local ones
                  requirements:
                    description: pip requirements, for the commands' `python` and `python3`.
                    type: array
                    items:
                      type: string
                  env:
                    description: Variables for the commands.
                    type: object
                    additionalProperties:
                      type: string
                  passKeys:
                    description: 'Give the mapper each record''s key too. Unset: only for `keyvalue` input.'
                    type: boolean
                  keyValueSeparator:
                    description: What ends the key in a line of `keyvalue` input.
                    type: string
                    minLength: 1
                    default: "\t"
                  mapInputSeparator:
                    description: Between key and value on the mapper's input.
                    type: string
                    minLength: 1
                    default: "\t"
                  mapOutputSeparator:
                    description: Between fields on the mapper's output.
                    type: string
                    minLength: 1
                    default: "\t"
                  mapOutputKeyFields:
                    description: How many of those fields are the key.
                    type: integer
                    minimum: 1
                    default: 1
                  reduceInputSeparator:
                    description: Between key and value on the reducer's and combiner's input.
                    type: string
                    minLength: 1
                    default: "\t"
                  reduceOutputSeparator:
                    description: Between fields on their output.
                    type: string
                    minLength: 1
                    default: "\t"
                  reduceOutputKeyFields:
                    description: How many of those fields are the key.
                    type: integer
                    minimum: 1
                    default: 1
                  outputSeparator:
                    description: Between key and value in the parts.
                    type: string
                    default: "\t"
                  keyFieldSeparator:
                    description: Between a key's fields, for the next two options.
                    type: string
                    minLength: 1
                    default: "\t"
                  partitionOptions:
                    description: What of the key picks the reducer, such as `-k1,2`.
                    type: string
                  sortOptions:
                    description: 'How keys sort, such as `-k1,1 -k2,2nr`. Unset: as bytes.'
                    type: string
                  lazyOutput:
                    description: Write no empty parts.
                    type: boolean
                    default: false
                  nonZeroExitIsFailure:
                    description: Whether a command's exit code can fail its task.
                    type: boolean
                    default: true
              reducers:
                description: Reduce tasks. 0 means map only; `auto` sizes it from the input.
                pattern: ^auto$
                minimum: 0
                maximum: 10000
                x-kubernetes-int-or-string: true
                default: 1
              parallelism:
                description: 'Most tasks at once. Unset: what the cluster schedules.'
                type: integer
                minimum: 1
              maxAttempts:
                description: Failed attempts at one task that fail the job.
                type: integer
                minimum: 1
                maximum: 100
                default: 4
              speculation:
                description: Give a straggler a backup attempt.
                type: boolean
                default: true
              taskTimeoutSeconds:
                description: End a task after so long without progress; 0 means never.
                type: integer
                minimum: 0
                default: 600
              suspend:
                description: Free the pods and keep the finished work.
                type: boolean
                default: false
              cancel:
                description: Stop the job as Failed. To continue, unset it and retry.
                type: boolean
                default: false
              activeDeadlineSeconds:
                description: Fail the job after it has been active for so long.
                type: integer
                minimum: 1
              ttlSecondsAfterFinished:
                description: Delete the resource so long after the job ends.
                type: integer
                minimum: 0
              retries:
                description: Raise by one to continue a Failed job where it stopped.
                type: integer
                minimum: 0
                default: 0
              storageSecret:
                description: 'A Secret of `AWS_*` variables. Unset: `kubereduce-storage`, if present.'
                type: string
              pod:
                description: Settings of the task pods.
                type: object
                properties:
                  image:
                    description: 'The task image. Unset: the operator''s.'
                    type: string
                    minLength: 1
                    maxLength: 253
                  imagePullPolicy:
                    description: As on a container.
                    type: string
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                  imagePullSecrets:
                    description: Secrets for the registry.
                    type: array
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: Its name, in the job's namespace.
                          type: string
                          minLength: 1
                          maxLength: 253
                  resources:
                    description: 'For every task. Unset: 1Gi of memory and 250m of CPU.'
                    type: object
                    properties:
                      requests:
                        description: 'As on a container: `cpu`, `memory` and so on.'
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: As on a container; GPUs go here.
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                    default: {}
                  mapResources:
                    description: For mappers; each resource named replaces the above.
                    type: object
                    properties:
                      requests:
                        description: 'As on a container: `cpu`, `memory` and so on.'
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: As on a container; GPUs go here.
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                    default: {}
                  reduceResources:
                    description: The same for reducers.
                    type: object
                    properties:
                      requests:
                        description: 'As on a container: `cpu`, `memory` and so on.'
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                      limits:
                        description: As on a container; GPUs go here.
                        type: object
                        additionalProperties:
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                          x-kubernetes-preserve-unknown-fields: true
                    default: {}
                  steps:
                    description: By the name of a step or a loop, its own `resources`, `mapResources`
                      and `reduceResources`.
                    type: object
                    maxProperties: 100
                    additionalProperties:
                      type: object
                      properties:
                        resources:
                          description: For its mappers and reducers.
                          type: object
                          properties:
                            requests:
                              description: 'As on a container: `cpu`, `memory` and so on.'
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                            limits:
                              description: As on a container; GPUs go here.
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                          default: {}
                        mapResources:
                          description: For its mappers.
                          type: object
                          properties:
                            requests:
                              description: 'As on a container: `cpu`, `memory` and so on.'
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                            limits:
                              description: As on a container; GPUs go here.
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                          default: {}
                        reduceResources:
                          description: For its reducers.
                          type: object
                          properties:
                            requests:
                              description: 'As on a container: `cpu`, `memory` and so on.'
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                            limits:
                              description: As on a container; GPUs go here.
                              type: object
                              additionalProperties:
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                                x-kubernetes-preserve-unknown-fields: true
                          default: {}
                  scratchSize:
                    description: 'Disk reserved for each task. Unset: up to 20Gi, not reserved.'
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                    x-kubernetes-int-or-string: true
                  env:
                    description: Environment variables.
                    type: array
                    maxItems: 200
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The variable's name.
                          type: string
                          minLength: 1
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: '!(self in [''PYTHONHASHSEED'', ''TMPDIR'', ''KUBEREDUCE_NODE''])'
                            message: kubereduce sets PYTHONHASHSEED, TMPDIR, KUBEREDUCE_NODE itself
                        value:
                          description: Its value; `$(NAME)` is not expanded.
                          type: string
                        valueFrom:
                          description: Where its value is kept.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret.
                              type: object
                              required:
                              - name
                              - key
                              properties:
                                name:
                                  description: Its name, in the job's namespace.
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                optional:
                                  description: Start even if it is missing.
                                  type: boolean
                                  default: false
                                key:
                                  description: The key that holds the value.
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              type: object
                              required:
                              - name
                              - key
                              properties:
                                name:
                                  description: Its name, in the job's namespace.
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                optional:
                                  description: Start even if it is missing.
                                  type: boolean
                                  default: false
                                key:
                                  description: The key that holds the value.
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                          x-kubernetes-validations:
                          - rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                            message: set exactly one of secretKeyRef and configMapKeyRef
                      x-kubernetes-validations:
                      - rule: '!(has(self.value) && has(self.valueFrom))'
                        message: set only one of value and valueFrom
                  envFrom:
                    description: Secrets and ConfigMaps of variables.
                    type: array
                    maxItems: 50
                    items:
                      type: object
                      properties:
                        secretRef:
                          description: A Secret.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: Its name, in the job's namespace.
                              type: string
                              minLength: 1
                              maxLength: 253
                            optional:
                              description: Start even if it is missing.
                              type: boolean
                              default: false
                        configMapRef:
                          description: A ConfigMap.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: Its name, in the job's namespace.
                              type: string
                              minLength: 1
                              maxLength: 253
                            optional:
                              description: Start even if it is missing.
                              type: boolean
                              default: false
                        prefix:
                          description: Put before each variable's name.
                          type: string
                      x-kubernetes-validations:
                      - rule: has(self.secretRef) != has(self.configMapRef)
                        message: set exactly one of secretRef and configMapRef
                  labels:
                    description: Labels, such as Kueue's.
                    type: object
                    maxProperties: 100
                    additionalProperties:
                      type: string
                    x-kubernetes-validations:
                    - rule: self.all(key, !['kubereduce.io/', 'container.apparmor.security.beta.kubernetes.io/',
                        'container.seccomp.security.alpha.kubernetes.io/', 'seccomp.security.alpha.kubernetes.io/'].exists(prefix,
                        key.startsWith(prefix)))
                      message: keys that start with kubereduce.io/, container.apparmor.security.beta.kubernetes.io/,
                        container.seccomp.security.alpha.kubernetes.io/, seccomp.security.alpha.kubernetes.io/
                        are reserved
                  annotations:
                    description: Annotations.
                    type: object
                    maxProperties: 100
                    additionalProperties:
                      type: string
                    x-kubernetes-validations:
                    - rule: self.all(key, !['kubereduce.io/', 'container.apparmor.security.beta.kubernetes.io/',
                        'container.seccomp.security.alpha.kubernetes.io/', 'seccomp.security.alpha.kubernetes.io/'].exists(prefix,
                        key.startsWith(prefix)))
                      message: keys that start with kubereduce.io/, container.apparmor.security.beta.kubernetes.io/,
                        container.seccomp.security.alpha.kubernetes.io/, seccomp.security.alpha.kubernetes.io/
                        are reserved
                  nodeSelector:
                    description: Labels that a node must have.
                    type: object
                    additionalProperties:
                      type: string
                  requiredNodes:
                    description: 'Node affinity: expressions that a node must all match.'
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: A node label.
                          type: string
                          minLength: 1
                          maxLength: 253
                        operator:
                          description: How it is compared.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Lt
                        values:
                          description: What it is compared with.
                          type: array
                          items:
                            type: string
                  preferredNodes:
                    description: 'Node affinity: each expression that a node matches favours it.'
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: A node label.
                          type: string
                          minLength: 1
                          maxLength: 253
                        operator:
                          description: How it is compared.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Lt
                        values:
                          description: What it is compared with.
                          type: array
                          items:
                            type: string
                  tolerations:
                    description: Taints that tasks bear.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: 'The taint''s key. Unset: every taint.'
                          type: string
                        operator:
                          description: How it matches.
                          type: string
                          enum:
                          - Equal
                          - Exists
                          default: Equal
                        value:
                          description: The taint's value.
                          type: string
                        effect:
                          description: 'The taint''s effect. Unset: any.'
                          type: string
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                        tolerationSeconds:
                          description: How long to bear it.
                          type: integer
                  serviceAccountName:
                    description: For workload identity. Its API token is not mounted.
                    type: string
                    minLength: 1
                    maxLength: 253
                  priorityClassName:
                    description: The pods' priority.
                    type: string
                    minLength: 1
                    maxLength: 253
                  runtimeClassName:
                    description: The runtime class of plan, map and reduce pods.
                    type: string
                    minLength: 1
                    maxLength: 253
                  volumes:
                    description: Volumes that plan, map and reduce pods mount.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required:
                      - mountPath
                      properties:
                        mountPath:
                          description: Where tasks find it.
                          type: string
                          minLength: 1
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: '!self.matches(r''^[^/]|/$|//|:|/\.\.?(/|$)'')'
                            message: must be a plain absolute path, such as /models
                          - rule: '!self.matches(r''^/(tmp|dev|etc|opt|usr|usr/local|usr/local/bin|usr/local/lib)$|^/(etc/kubereduce|opt/kubereduce|dev/termination-log|proc)(/|$)'')'
                            message: would hide files that kubereduce needs; choose another, such as /models
                        subPath:
                          description: The part of it to mount.
                          type: string
                          minLength: 1
                          maxLength: 253
                          x-kubernetes-validations:
                          - rule: '!self.matches(r''^/|(^|/)\.\.(/|$)'')'
                            message: must be a relative path without ..
                        readOnly:
                          description: Mount it for reading only.
                          type: boolean
                          default: false
                        name:
                          description: Its name in the pod, unless another volume has that.
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                        persistentVolumeClaim:
                          description: A claim.
                          type: object
                          required:
                          - claimName
                          properties:
                            claimName:
                              description: Its name, in the job's namespace.
                              type: string
                              minLength: 1
                              maxLength: 253
                            readOnly:
                              description: Attach it for reading only.
                              type: boolean
                              default: false
                        configMap:
                          description: A ConfigMap's keys.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: Its name, in the job's namespace.
                              type: string
                              minLength: 1
                              maxLength: 253
                            items:
                              description: 'Unset: every key.'
                              type: array
                              maxItems: 100
                              items:
                                type: object
                                required:
                                - key
                                - path
                                properties:
                                  key:
                                    description: The key that holds the file's content.
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                  path:
                                    description: The file's path in the volume.
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    x-kubernetes-validations:
                                    - rule: '!self.matches(r''^/|(^|/)\.\.(/|$)'')'
                                      message: must be a relative path without ..
                                  mode:
                                    description: The file's permissions.
                                    type: integer
                                    minimum: 0
                                    maximum: 511
                            defaultMode:
                              description: The files' permissions.
                              type: integer
                              minimum: 0
                              maximum: 511
                            optional:
                              description: Start even if it is missing.
                              type: boolean
                              default: false
                        secret:
                          description: A Secret's keys.
                          type: object
                          required:
                          - secretName
                          properties:
                            items:
                              description: 'Unset: every key.'
                              type: array
                              maxItems: 100
                              items:
                                type: object
                                required:
                                - key
                                - path
                                properties:
                                  key:
                                    description: The key that holds the file's content.
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                  path:
                                    description: The file's path in the volume.
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    x-kubernetes-validations:
                                    - rule: '!self.matches(r''^/|(^|/)\.\.(/|$)'')'
                                      message: must be a relative path without ..
                                  mode:
                                    description: The file's permissions.
                                    type: integer
                                    minimum: 0
                                    maximum: 511
                            defaultMode:
                              description: The files' permissions.
                              type: integer
                              minimum: 0
                              maximum: 511
                            optional:
                              description: Start even if it is missing.
                              type: boolean
                              default: false
                            secretName:
                              description: Its name, in the job's namespace.
                              type: string
                              minLength: 1
                              maxLength: 253
                        emptyDir:
                          description: An empty folder for each task.
                          type: object
                          properties:
                            medium:
                              description: '`Memory` counts towards the task''s memory. Unset: disk.'
                              type: string
                              enum:
                              - ''
                              - Memory
                            sizeLimit:
                              description: The most that it may hold.
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3}|[KMGTPE]i|[numkMGTPE])?$
                              x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - rule: '[has(self.persistentVolumeClaim), has(self.configMap), has(self.secret),
                          has(self.emptyDir)].exists_one(set, set)'
                        message: set exactly one of persistentVolumeClaim, configMap, secret, emptyDir
                    x-kubernetes-validations:
                    - rule: self.all(one, self.exists_one(other, one.mountPath == other.mountPath))
                      message: give each volume its own mountPath
                default: {}
                x-kubernetes-validations:
                - rule: 'has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)'
                  message: pod.image cannot be changed; delete the job and create it again
                - rule: 'has(self.imagePullPolicy) ? has(oldSelf.imagePullPolicy) && self.imagePullPolicy
                    == oldSelf.imagePullPolicy : !has(oldSelf.imagePullPolicy)'
                  message: pod.imagePullPolicy cannot be changed; delete the job and create it again
                - rule: 'has(self.imagePullSecrets) ? has(oldSelf.imagePullSecrets) && self.imagePullSecrets
                    == oldSelf.imagePullSecrets : !has(oldSelf.imagePullSecrets)'
                  message: pod.imagePullSecrets cannot be changed; delete the job and create it again
                - rule: 'has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)'
                  message: pod.env cannot be changed; delete the job and create it again
                - rule: 'has(self.envFrom) ? has(oldSelf.envFrom) && self.envFrom == oldSelf.envFrom :
                    !has(oldSelf.envFrom)'
                  message: pod.envFrom cannot be changed; delete the job and create it again
                - rule: 'has(self.labels) ? has(oldSelf.labels) && self.labels == oldSelf.labels : !has(oldSelf.labels)'
                  message: pod.labels cannot be changed; delete the job and create it again
                - rule: 'has(self.annotations) ? has(oldSelf.annotations) && self.annotations == oldSelf.annotations
                    : !has(oldSelf.annotations)'
                  message: pod.annotations cannot be changed; delete the job and create it again
                - rule: 'has(self.nodeSelector) ? has(oldSelf.nodeSelector) && self.nodeSelector == oldSelf.nodeSelector
                    : !has(oldSelf.nodeSelector)'
                  message: pod.nodeSelector cannot be changed; delete the job and create it again
                - rule: 'has(self.requiredNodes) ? has(oldSelf.requiredNodes) && self.requiredNodes ==
                    oldSelf.requiredNodes : !has(oldSelf.requiredNodes)'
                  message: pod.requiredNodes cannot be changed; delete the job and create it again
                - rule: 'has(self.preferredNodes) ? has(oldSelf.preferredNodes) && self.preferredNodes
                    == oldSelf.preferredNodes : !has(oldSelf.preferredNodes)'
                  message: pod.preferredNodes cannot be changed; delete the job and create it again
                - rule: 'has(self.tolerations) ? has(oldSelf.tolerations) && self.tolerations == oldSelf.tolerations
                    : !has(oldSelf.tolerations)'
                  message: pod.tolerations cannot be changed; delete the job and create it again
                - rule: 'has(self.serviceAccountName) ? has(oldSelf.serviceAccountName) && self.serviceAccountName
                    == oldSelf.serviceAccountName : !has(oldSelf.serviceAccountName)'
                  message: pod.serviceAccountName cannot be changed; delete the job and create it again
                - rule: 'has(self.priorityClassName) ? has(oldSelf.priorityClassName) && self.priorityClassName
                    == oldSelf.priorityClassName : !has(oldSelf.priorityClassName)'
                  message: pod.priorityClassName cannot be changed; delete the job and create it again
                - rule: 'has(self.runtimeClassName) ? has(oldSelf.runtimeClassName) && self.runtimeClassName
                    == oldSelf.runtimeClassName : !has(oldSelf.runtimeClassName)'
                  message: pod.runtimeClassName cannot be changed; delete the job and create it again
                - rule: 'has(self.volumes) ? has(oldSelf.volumes) && self.volumes == oldSelf.volumes :
                    !has(oldSelf.volumes)'
                  message: pod.volumes cannot be changed; delete the job and create it again
            x-kubernetes-validations:
            - rule: has(self.code) != has(self.streaming)
              message: set exactly one of code and streaming
            - rule: has(self.input) != (has(self.inputs) && size(self.inputs) > 0)
              message: set exactly one of input and inputs
            - rule: 'has(self.input) ? has(oldSelf.input) && true : !has(oldSelf.input)'
              message: input cannot be changed; delete the job and create it again
            - rule: 'has(self.inputs) ? has(oldSelf.inputs) && size(self.inputs) == size(oldSelf.inputs)
                && self.inputs.all(name, name in oldSelf.inputs) : !has(oldSelf.inputs)'
              message: inputs cannot be changed; delete the job and create it again
            - rule: 'has(self.output) ? has(oldSelf.output) && true : !has(oldSelf.output)'
              message: output cannot be changed; delete the job and create it again
            - rule: 'has(self.outputs) ? has(oldSelf.outputs) && self.outputs == oldSelf.outputs : !has(oldSelf.outputs)'
              message: outputs cannot be changed; delete the job and create it again
            - rule: 'has(self.reuse) ? has(oldSelf.reuse) && self.reuse == oldSelf.reuse : !has(oldSelf.reuse)'
              message: reuse cannot be changed; delete the job and create it again
            - rule: 'has(self.workPath) ? has(oldSelf.workPath) && self.workPath == oldSelf.workPath :
                !has(oldSelf.workPath)'
              message: workPath cannot be changed; delete the job and create it again
            - rule: 'has(self.code) ? has(oldSelf.code) && self.code == oldSelf.code : !has(oldSelf.code)'
              message: code cannot be changed; delete the job and create it again
            - rule: 'has(self.streaming) ? has(oldSelf.streaming) && self.streaming == oldSelf.streaming
                : !has(oldSelf.streaming)'
              message: streaming cannot be changed; delete the job and create it again
            - rule: 'has(self.reducers) ? has(oldSelf.reducers) && self.reducers == oldSelf.reducers :
                !has(oldSelf.reducers)'
              message: reducers cannot be changed; delete the job and create it again
            - rule: 'has(self.maxAttempts) ? has(oldSelf.maxAttempts) && self.maxAttempts == oldSelf.maxAttempts
                : !has(oldSelf.maxAttempts)'
              message: maxAttempts cannot be changed; delete the job and create it again
            - rule: 'has(self.speculation) ? has(oldSelf.speculation) && self.speculation == oldSelf.speculation
                : !has(oldSelf.speculation)'
              message: speculation cannot be changed; delete the job and create it again
            - rule: 'has(self.taskTimeoutSeconds) ? has(oldSelf.taskTimeoutSeconds) && self.taskTimeoutSeconds
                == oldSelf.taskTimeoutSeconds : !has(oldSelf.taskTimeoutSeconds)'
              message: taskTimeoutSeconds cannot be changed; delete the job and create it again
            - rule: 'has(self.storageSecret) ? has(oldSelf.storageSecret) && self.storageSecret == oldSelf.storageSecret
                : !has(oldSelf.storageSecret)'
              message: storageSecret cannot be changed; delete the job and create it again
            - rule: 'has(self.pod) ? has(oldSelf.pod) && true : !has(oldSelf.pod)'
              message: pod cannot be changed; delete the job and create it again
            - rule: self.retries >= oldSelf.retries
              message: retries can only be raised
          status:
            type: object
            properties:
              phase:
                description: Where the job is.
                type: string
                enum:
                - Pending
                - Planning
                - Mapping
                - Shuffling
                - Reducing
                - Committing
                - Suspended
                - Succeeded
                - Failed
              message:
                description: Why the job failed, or is stalled.
                type: string
              step:
                description: The current step, from 1.
                type: integer
              steps:
                description: Its steps so far known. Each round of a loop adds.
                type: integer
              stepName:
                description: The current step's name, loop and round.
                type: string
              maps:
                description: The current step's map tasks.
                type: object
                properties:
                  done:
                    type: integer
                  running:
                    type: integer
                  total:
                    type: integer
                  reused:
                    type: integer
              reduces:
                description: The current step's reduce tasks.
                type: object
                properties:
                  done:
                    type: integer
                  running:
                    type: integer
                  total:
                    type: integer
                  reused:
                    type: integer
              failedAttempts:
                description: Map and reduce attempts that failed.
                type: integer
              killedAttempts:
                description: Those evicted, lost, outrun or stopped.
                type: integer
              reusedTasks:
                description: Tasks whose result an earlier job left.
                type: integer
              notReused:
                description: With `reuse`, the tasks that had to run, counted by reason.
                type: object
                additionalProperties:
                  type: integer
              startTime:
                description: When the job first ran.
                type: string
                format: date-time
              completionTime:
                description: When it ended, either way.
                type: string
                format: date-time
              conditions:
                description: '`Complete`, `Failed`, `Suspended` and `Stalled`.'
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
              image:
                description: The image of all the job's tasks.
                type: string
              observedGeneration:
                description: The generation of the spec that this status answers.
                type: integer
              columns:
                description: Text for `kubectl get`.
                type: object
                properties:
                  maps:
                    type: string
                  reduces:
                    type: string
                  duration:
                    type: string
              progress:
                description: The scheduler's record of winners and attempts.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-map-type: atomic
            description: What the operator knows of the job.
{{- end }}
