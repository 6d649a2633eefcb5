# The syncer's rights in the host cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenantsync
  namespace: tenant
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenantsync
  namespace: tenant
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenantsync
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: tenantsync
