# The webhook checks the rest of the spec, so this schema is kept short.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: brokers.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Broker, plural: brokers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                replicas: {type: integer, minimum: 0, maximum: 1000}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
