# The mirror controller's rights in the sources' cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: export
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: export
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: export
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: export
