swagger: "2.0"
basePath: /v
paths:
  /a:
    put: &op
      parameters:
        - {name: "a[b]", in: formData, type: array, collectionFormat: pipes, required: true}
    get: {<<: *op, operationId: x}
