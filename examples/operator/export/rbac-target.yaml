# The mirror controller's rights in the mirrors' cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: export
  namespace: edge
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [services/finalizers]
    verbs: [update]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: export
  namespace: edge
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: export
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: export
