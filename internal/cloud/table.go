package cloud

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	aws   = "service.beta.kubernetes.io/aws-load-balancer-"
	azure = "service.beta.kubernetes.io/azure-"

	awsControllerFinalizer = "service.k8s.aws/resources"

	gkeType      = "networking.gke.io/load-balancer-type"
	gkeOlderType = "cloud.google.com/load-balancer-type"
	gkeNetLBv2   = "gke.networking.io/l4-netlb-v2"
	gkeNetLBv3   = "gke.networking.io/l4-netlb-v3"

	// The projects that the rows cite.
	awsProvider   = "kubernetes/cloud-provider-aws pkg/providers/v1/"
	awsController = "kubernetes-sigs/aws-load-balancer-controller "
	azureProvider = "kubernetes-sigs/cloud-provider-azure pkg/"
	gcpProvider   = "kubernetes/cloud-provider-gcp providers/gce/"
	gke           = "kubernetes/ingress-gce pkg/"
	metalLB       = "metallb/metallb controller/service.go"

	awsIgnoresOnNLB = "cloud-provider-aws ignores it on a network load balancer that exists"
	gkeReplaces     = "Google Cloud deletes the load balancer and makes one of the other kind, with another address"
	newAddress      = "the load balancer can get another address"
)

// table has one row for each key. A row is an annotation unless it says otherwise.
var table = []row{
	// Kubernetes.
	{
		key:    corev1.AnnotationLoadBalancerSourceRangesKey,
		access: allowsRanges,
		source: "kubernetes/cloud-provider service/helpers/helper.go",
	},
	{
		kind:   finalizer,
		key:    "service.kubernetes.io/load-balancer-cleanup",
		source: "kubernetes/cloud-provider service/helpers/helper.go",
	},

	// AWS.
	{
		key:      aws + "type",
		meaning:  awsBalancerKind,
		readOnce: true,
		onEdit:   "AWS cannot change the kind of a load balancer, and may leave the old one running",
		harmless: asksForTheKindThatAWSMade,
		// Not "external": the AWS Load Balancer Controller cleans up by its finalizer, and
		// goes on serving a Service of any type for as long as the annotation asks it to.
		guidesCleanup: oneOf("nlb"),
		source:        awsProvider + "aws_validations.go and aws.go; " + awsController + "docs/guide/service/nlb.md",
	},
	{
		key:      aws + "name",
		readOnce: true,
		onEdit:   "AWS names a load balancer only when it makes it",
		harmless: asksForTheNameThatAWSGave,
		source:   awsController + "docs/guide/service/annotations.md",
	},
	{
		key:      aws + "disable-nlb-sg",
		meaning:  parsedBool,
		readOnce: true,
		onEdit:   "a network load balancer never gains its first security group or loses its last",
		source:   awsController + "docs/guide/service/annotations.md",
	},
	{
		key:     aws + "internal",
		meaning: unlessFalse,
		access:  private,
		onEdit: "cloud-provider-aws ignores it, so a public load balancer stays public, " +
			"and the AWS Load Balancer Controller replaces the load balancer",
		source: awsProvider + "aws_loadbalancer.go; " + awsController + "pkg/service/model_build_load_balancer.go",
	},
	{
		key:      aws + "scheme",
		access:   scheme,
		onEdit:   "another scheme means a new load balancer, with a new host name",
		harmless: isRemoved,
		source:   awsController + "pkg/deploy/elbv2/load_balancer_synthesizer.go",
	},
	{key: aws + "subnets", onEdit: awsIgnoresOnNLB, source: awsProvider + "aws_loadbalancer.go"},
	{key: aws + "eip-allocations", pins: byName, onEdit: awsIgnoresOnNLB, source: awsProvider + "aws_loadbalancer.go"},
	{
		key:    aws + "private-ipv4-addresses",
		pins:   byAddress,
		onEdit: awsIgnoresOnNLB,
		source: awsProvider + "aws_loadbalancer.go",
	},
	{key: aws + "ipv6-addresses", pins: byAddress, source: awsController + "docs/guide/service/annotations.md"},
	{
		key:    aws + "security-group-prefix-lists",
		access: allowsGroups,
		source: awsController + "docs/guide/service/annotations.md",
	},
	{kind: finalizer, key: awsControllerFinalizer, source: awsController + "pkg/shared_constants"},

	// Azure.
	{
		key:     azure + "load-balancer-internal",
		meaning: oneOf("true"),
		access:  private,
		onEdit:  "the load balancer gets another address, and a public one that Azure made is released",
		source:  azureProvider + "provider/azure_loadbalancer.go",
	},
	{key: azure + "pip-name", pins: byName, onEdit: newAddress, source: azureProvider + "provider/azure_loadbalancer.go"},
	{key: azure + "pip-name-ipv6", pins: byName, onEdit: newAddress, source: azureProvider + "consts/consts.go"},
	{
		key:      azure + "pip-ip-tags",
		onEdit:   newAddress,
		harmless: isRemoved,
		source:   azureProvider + "provider/azure_loadbalancer.go",
	},
	{
		key:      azure + "load-balancer-ipv4",
		pins:     byAddress,
		onEdit:   newAddress,
		harmless: pinsWhatItHas,
		source:   azureProvider + "consts/consts.go",
	},
	{
		key:      azure + "load-balancer-ipv6",
		pins:     byAddress,
		onEdit:   newAddress,
		harmless: pinsWhatItHas,
		source:   azureProvider + "consts/consts.go",
	},
	{
		key:           azure + "load-balancer-resource-group", // It is where Azure looks for the public address to release.
		guidesCleanup: strings.TrimSpace,
		source:        azureProvider + "provider/azure_loadbalancer.go",
	},
	{key: azure + "allowed-ip-ranges", access: allowsRanges, source: azureProvider + "consts/consts.go"},
	{key: azure + "allowed-service-tags", access: allowsGroups, source: azureProvider + "consts/consts.go"},
	{
		key:     azure + "deny-all-except-load-balancer-source-ranges",
		meaning: trueInAnyCase,
		access:  deniesNeighbours,
		source:  azureProvider + "provider/loadbalancer/accesscontrol.go",
	},

	// Google Cloud.
	{
		key:      "cloud.google.com/l4-rbs",
		meaning:  oneOf("enabled"),
		readOnce: true,
		onEdit:   "GKE keeps the kind of load balancer that it made, and takes the annotation off a target pool's Service",
		undone:   true,
		harmless: asksForTheKindThatGKEMade,
		source:   gke + "l4/controllers/l4netlbcontroller.go",
	},
	{
		key:           gkeType,
		meaning:       gkeInternal,
		access:        private,
		onEdit:        gkeReplaces,
		harmless:      staysInternal,
		guidesCleanup: gkeInternal,
		source:        gcpProvider + "gce_annotations.go and gce_loadbalancer.go",
	},
	{
		key:           gkeOlderType,
		meaning:       gkeInternal,
		access:        private,
		onEdit:        gkeReplaces,
		harmless:      staysInternal,
		guidesCleanup: gkeInternal,
		source:        gcpProvider + "gce_annotations.go and gce_loadbalancer.go",
	},
	{
		key:    "networking.gke.io/load-balancer-ip-addresses",
		pins:   byName,
		source: gke + "l4/annotations/l4_static_address.go",
	},
	{key: "networking.gke.io/backend-service", written: true, source: gcpProvider + "gce_annotations.go"},
	{key: "networking.gke.io/target-pool", written: true, source: gcpProvider + "gce_annotations.go"},
	{key: "cloud.google.com/neg-status", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/tcp-forwarding-rule", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/tcp-forwarding-rule-ipv6", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/udp-forwarding-rule", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/udp-forwarding-rule-ipv6", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/l3-forwarding-rule", written: true, source: gke + "l4/annotations/service.go"},
	{key: "service.kubernetes.io/backend-service", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/firewall-rule", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/firewall-rule-ipv6", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/firewall-rule-for-hc", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/firewall-rule-for-hc-ipv6", written: true, source: gke + "annotations/service.go"},
	{key: "service.kubernetes.io/healthcheck", written: true, source: gke + "annotations/service.go"},
	{kind: finalizer, key: "gke.networking.io/l4-ilb-v1", source: gke + "utils/common/finalizer.go"},
	{kind: finalizer, key: "gke.networking.io/l4-ilb-v2", source: gke + "utils/common/finalizer.go"},
	{
		kind:   finalizer,
		key:    "gke.networking.io/l4-netlb-v1",
		source: "Services of GKE clusters, as other projects record them",
	},
	{kind: finalizer, key: gkeNetLBv2, source: gke + "utils/common/finalizer.go"},
	{kind: finalizer, key: gkeNetLBv3, source: gke + "utils/common/finalizer.go"},

	// MetalLB.
	{key: "metallb.io/address-pool", onEdit: newAddress, harmless: namesItsPool, source: metalLB},
	{key: "metallb.universe.tf/address-pool", onEdit: newAddress, harmless: namesItsPool, source: metalLB},
	{key: "metallb.io/loadBalancerIPs", pins: byAddress, onEdit: newAddress, harmless: keepsAddress, source: metalLB},
	{
		key:      "metallb.universe.tf/loadBalancerIPs",
		pins:     byAddress,
		onEdit:   newAddress,
		harmless: keepsAddress,
		source:   metalLB,
	},
	{key: "metallb.io/ip-allocated-from-pool", written: true, source: metalLB},
	{key: "metallb.universe.tf/ip-allocated-from-pool", written: true, source: metalLB},

	// The controllers of workloads.
	{
		key:     "field.cattle.io/publicEndpoints",
		written: true,
		source:  "rancher/rancher pkg/controllers/managementagent/endpoints",
	},
	{key: "argo-rollouts.argoproj.io/managed-by-rollouts", written: true, source: "argoproj/argo-rollouts pkg/apis"},
	{key: "rollout.argoproj.io/revision", written: true, source: "argoproj/argo-rollouts utils/annotations"},
	{key: "rollout.argoproj.io/workload-generation", written: true, source: "argoproj/argo-rollouts utils/annotations"},
	{key: "notified.notifications.argoproj.io", written: true, source: "argoproj/notifications-engine pkg/controller"},

	// Labels. Kubernetes copies them to the Service's slices, so those that readers of slices obey are here too.
	{
		kind:          label,
		key:           "topology.istio.io/network", // The Service becomes a gateway to that network, for every workload.
		reachesOthers: true,
		source:        "istio/istio pilot/pkg/serviceregistry/kube/controller/network.go",
	},
	{
		kind:          label,
		key:           "multicluster.kubernetes.io/service-name", // DNS answers that import's name with these pods.
		reachesOthers: true,
		source:        "coredns/coredns plugin/kubernetes/object/multicluster_endpoint.go",
	},
	{
		kind:          label,
		key:           "mirror.linkerd.io/exported", // Linked clusters mirror the Service.
		reachesOthers: true,
		source:        "linkerd/linkerd2 pkg/k8s/labels.go",
	},
	{
		kind:          label,
		key:           "istio.io/global", // The Service spans clusters.
		reachesOthers: true,
		source:        "the serviceScopeConfigs of Istio's ambient multicluster set-ups",
	},
	{
		kind:          label,
		key:           "istio.io/use-waypoint", // It picks the proxy that enforces the cluster's policy.
		reachesOthers: true,
		source:        "istio/api label/labels.yaml",
	},
	{
		kind:          label,
		key:           "istio.io/use-waypoint-namespace",
		reachesOthers: true,
		source:        "istio/api label/labels.yaml",
	},
	{
		kind:          label,
		key:           "app.kubernetes.io/instance", // Argo CD counts the Service as that application's, and prunes it.
		reachesOthers: true,
		source:        "argoproj/argo-cd docs/user-guide/resource_tracking.md",
	},
	{
		kind:    label,
		key:     "app.kubernetes.io/name", // The webhook that sets loadBalancerClass passes the Service over.
		meaning: oneOf("aws-load-balancer-controller"),
		source:  awsController + "helm/aws-load-balancer-controller/templates/webhook.yaml",
	},
	{
		kind:   label,
		key:    "service.kubernetes.io/service-proxy-name", // kube-proxy leaves the Service to another proxy.
		source: "kubernetes/kubernetes cmd/kube-proxy/app/server.go",
	},
}
