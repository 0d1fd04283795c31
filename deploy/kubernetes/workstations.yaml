# Where workstations run, and what the controller may do there. Keep nothing else in this namespace:
# whoever may make a pod in it can read its secrets and claims.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-workstations
  labels:
    # The boundary is built by a privileged container, and a hardened pod's fence with NET_ADMIN.
    # "restricted", or "baseline" for MCP servers from images, takes BERTH_PROFILE=hardened and
    # BERTH_FENCE=false.
    pod-security.kubernetes.io/enforce: privileged
---
# Nothing reaches a workstation, and it reaches nothing. The controller needs no opening, since it
# comes by way of the API server. It starts no pod unless this policy is as it stands here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-isolation
  namespace: berth-workstations
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: berth
  policyTypes: [Ingress, Egress]
---
# A pod behind Berth's own fence is left to it. What is closed here stays closed, whatever
# BERTH_ALLOW and `berth network allow` say. No such pod starts if this policy is missing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-fenced
  namespace: berth-workstations
spec:
  podSelector:
    matchLabels:
      berth.fenced: "true"
  policyTypes: [Egress]
  egress:
    - {}
---
# For the other pods with "network: bridge": DNS and the internet, but not the private network or a
# cloud's metadata service. To open more, add a policy with the same selector.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: berth-internet
  namespace: berth-workstations
spec:
  podSelector:
    matchLabels:
      berth.network: bridge
  policyTypes: [Egress]
  egress:
    - ports:
        - { protocol: UDP, port: 53 }
        - { protocol: TCP, port: 53 }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: berth-workstations
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # The channel, and the input and output of MCP servers. A WebSocket is opened with "get".
  - apiGroups: [""]
    resources: [pods/exec, pods/attach]
    verbs: [create, get]
  # To change the fence of a hardened pod that runs, and to start its name filter.
  - apiGroups: [""]
    resources: [pods/ephemeralcontainers]
    verbs: [update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, delete]
  # The arguments and environment of an MCP server that runs from an image.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # To say why a workstation does not start.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Its uid tells this cluster from another.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [berth-isolation, berth-fenced]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: berth-workstations
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth
---
# So that the fence closes the nodes, pods and services even at public addresses. Without this, name
# them in BERTH_KUBE_RANGES.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-workstations
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-workstations
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-workstations
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth
