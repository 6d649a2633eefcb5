package ownership

import (
	corev1 "k8s.io/api/core/v1"
)

// IsIntact reports whether svc takes the quick path.
func (c Claim) IsIntact(svc *corev1.Service) bool {
	meta := metadataOf(svc)
	return c.isIntact(&meta)
}

// TheLongWay judges and stamps svc without the quick path.
func (c Claim) TheLongWay(svc *corev1.Service) (judgement Judgement, changed bool) {
	meta := metadataOf(svc.DeepCopy())
	judgement = c.judge(&meta)
	c.stampReference(&meta)
	c.stampMarker(&meta)
	return judgement, meta.edited
}
