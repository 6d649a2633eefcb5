# All that the operator needs. Run its pod in svckit-system, as this service account.
apiVersion: v1
kind: Namespace
metadata:
  name: svckit-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: svckit-operator
  namespace: svckit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: svckit-operator
rules:
  # Reads come from the cache. Get confirms an owner, or that a Service is missing.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch]
  # For blockOwnerDeletion, where OwnerReferencesPermissionEnforcement is on.
  - apiGroups: [apps]
    resources: [deployments/finalizers, statefulsets/finalizers, daemonsets/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, update, delete]
  # Optional: with these, a port is renamed and a Service replaced without a dropped connection.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, create, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: svckit-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: svckit-operator
subjects:
  - kind: ServiceAccount
    name: svckit-operator
    namespace: svckit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: svckit-operator-leader-election
  namespace: svckit-system
rules:
  # A create cannot be limited to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [svckit-operator]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: svckit-operator-leader-election
  namespace: svckit-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: svckit-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: svckit-operator
    namespace: svckit-system
