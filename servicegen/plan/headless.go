package plan

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/svckit/svckit/internal/keys"
	"github.com/svckit/svckit/internal/policy"
	"github.com/svckit/svckit/internal/shape"
)

// resyncLabel counts the Service's returns from ExternalName to a cluster IP.
const resyncLabel = policy.KeyPrefix + "resync"

// resyncSlices edits body to make Kubernetes rewrite the labels of the Service's slices, if it
// comes back from ExternalName. If it was headless before that, they still say so, and proxies pass
// them over. Kubernetes mends that only when some other label changes.
func resyncSlices(body, live *corev1.Service) {
	if !shape.IsExternalName(&live.Spec) || !shape.SelectsPods(&body.Spec) || shape.IsHeadless(&body.Spec) {
		return
	}
	count, _ := strconv.ParseUint(live.Labels[resyncLabel], 10, 32) // Anything else counts as none.
	body.Labels = keys.Put(body.Labels, resyncLabel, strconv.FormatUint(count+1, 10))
}
