package servicetest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/svckit/svckit/internal/apiserver"
	"github.com/svckit/svckit/internal/keys"
)

var (
	sliceResource     = discoveryv1.Resource("endpointslices")
	endpointsResource = corev1.Resource("endpoints")

	errNoSlice = apierrors.NewBadRequest("no EndpointSlice was given")
)

// sliceStore answers requests for EndpointSlices and Endpoints. It takes and returns copies.
type sliceStore struct {
	version   apiserver.Version
	timestamp func() metav1.Time

	mu        sync.Mutex
	slices    map[types.NamespacedName]*discoveryv1.EndpointSlice
	endpoints map[types.NamespacedName]*metav1.ObjectMeta
	revision  int
}

func newSliceStore(services *store) *sliceStore {
	return &sliceStore{
		version:   services.server,
		timestamp: services.timestamp,
		slices:    map[types.NamespacedName]*discoveryv1.EndpointSlice{},
		endpoints: map[types.NamespacedName]*metav1.ObjectMeta{},
	}
}

func (s *sliceStore) get(key types.NamespacedName) (*discoveryv1.EndpointSlice, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slices[key] == nil {
		return nil, apierrors.NewNotFound(sliceResource, key.Name)
	}
	return s.slices[key].DeepCopy(), nil
}

func (s *sliceStore) list(namespace string, selector labels.Selector) []*discoveryv1.EndpointSlice {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*discoveryv1.EndpointSlice
	for _, slice := range s.slices {
		inNamespace := namespace == metav1.NamespaceAll || namespace == slice.Namespace
		if inNamespace && (selector == nil || selector.Matches(labels.Set(slice.Labels))) {
			list = append(list, slice.DeepCopy())
		}
	}
	slices.SortFunc(list, func(a, b *discoveryv1.EndpointSlice) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list
}

func (s *sliceStore) create(sent *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	if sent == nil {
		return nil, errNoSlice
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	slice, err := s.prepareCreate(sent)
	if err != nil {
		return nil, err
	}
	return s.commit(slice), nil
}

func (s *sliceStore) seed(given *discoveryv1.EndpointSlice) error {
	if given == nil {
		return errNoSlice
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	unversioned := given.DeepCopy()
	unversioned.ResourceVersion = ""
	slice, err := s.prepareCreate(unversioned)
	if err != nil {
		return err
	}
	slice.UID = cmp.Or(given.UID, slice.UID)
	slice.CreationTimestamp = cmp.Or(given.CreationTimestamp, slice.CreationTimestamp)
	slice.DeletionTimestamp = unversioned.DeletionTimestamp
	s.commit(slice)
	return nil
}

// prepareCreate returns what a create would store, or the server's refusal.
func (s *sliceStore) prepareCreate(sent *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	slice := s.decode(sent)
	if slice.Name == "" && slice.GenerateName != "" {
		slice.Name = apiserver.GeneratedName(slice.GenerateName, fmt.Sprintf("%05d", s.revision))
	}
	slice.UID = s.nextUID()
	slice.Generation = 1
	slice.CreationTimestamp = s.timestamp()
	slice.DeletionTimestamp = nil
	slice.DeletionGracePeriodSeconds = nil
	switch errs := s.version.ValidateSlice(slice, nil); {
	case len(errs) > 0:
		return nil, invalidSlice(slice, errs)
	case slice.ResourceVersion != "":
		return nil, apierrors.NewInternalError(errors.New("resourceVersion should not be set on objects to be created"))
	case s.slices[metaKey(&slice.ObjectMeta)] != nil:
		return nil, apierrors.NewAlreadyExists(sliceResource, slice.Name)
	}
	return slice, nil
}

func (s *sliceStore) update(sent *discoveryv1.EndpointSlice) (*discoveryv1.EndpointSlice, error) {
	if sent == nil {
		return nil, errNoSlice
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.slices[metaKey(&sent.ObjectMeta)]
	if old == nil {
		return nil, apierrors.NewNotFound(sliceResource, sent.Name)
	}
	expected := metav1.Preconditions{UID: &sent.UID, ResourceVersion: &sent.ResourceVersion}
	if err := checkMeta(sliceResource, &old.ObjectMeta, expected); err != nil {
		return nil, err
	}

	slice := s.decode(sent)
	slice.UID = old.UID
	slice.ResourceVersion = old.ResourceVersion
	slice.Generation = old.Generation
	slice.CreationTimestamp = old.CreationTimestamp
	slice.DeletionTimestamp = old.DeletionTimestamp
	slice.DeletionGracePeriodSeconds = old.DeletionGracePeriodSeconds
	if errs := s.version.ValidateSlice(slice, old); len(errs) > 0 {
		return nil, invalidSlice(slice, errs)
	}
	if equal(old, slice) {
		return old.DeepCopy(), nil
	}
	// Labels count, since proxies act on them.
	if !maps.Equal(old.Labels, slice.Labels) || !equal(&old.Endpoints, &slice.Endpoints) ||
		!equal(&old.Ports, &slice.Ports) {
		slice.Generation++
	}
	return s.commit(slice), nil
}

func (s *sliceStore) delete(key types.NamespacedName, preconditions metav1.Preconditions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.slices[key]
	if old == nil {
		return apierrors.NewNotFound(sliceResource, key.Name)
	}
	if err := checkMeta(sliceResource, &old.ObjectMeta, preconditions); err != nil {
		return err
	}
	if old.DeletionTimestamp == nil {
		terminating := old.DeepCopy()
		terminating.DeletionTimestamp = ptr.To(s.timestamp())
		terminating.DeletionGracePeriodSeconds = ptr.To[int64](0)
		terminating.Generation++
		s.commit(terminating)
	}
	return nil
}

// decode returns a copy of a request's body with the server's defaults.
func (s *sliceStore) decode(sent *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice := sent.DeepCopy()
	slice.TypeMeta = metav1.TypeMeta{}
	slice.Labels = keys.NilIfEmpty(slice.Labels)
	slice.Annotations = keys.NilIfEmpty(slice.Annotations)
	s.version.DefaultSlice(slice)
	return slice
}

// commit stores a slice, or removes it if its deletion is complete.
func (s *sliceStore) commit(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	slice.ResourceVersion = s.nextRevision()
	if slice.DeletionTimestamp != nil && len(slice.Finalizers) == 0 {
		delete(s.slices, metaKey(&slice.ObjectMeta))
	} else {
		s.slices[metaKey(&slice.ObjectMeta)] = slice
	}
	return slice.DeepCopy()
}

func (s *sliceStore) seedEndpoints(meta *metav1.ObjectMeta) {
	s.mu.Lock()
	defer s.mu.Unlock()
	meta.UID = s.nextUID()
	meta.ResourceVersion = s.nextRevision()
	s.endpoints[metaKey(meta)] = meta
}

func (s *sliceStore) getEndpoints(key types.NamespacedName) (*metav1.ObjectMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.endpoints[key] == nil {
		return nil, apierrors.NewNotFound(endpointsResource, key.Name)
	}
	return s.endpoints[key].DeepCopy(), nil
}

func (s *sliceStore) deleteEndpoints(key types.NamespacedName, preconditions metav1.Preconditions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.endpoints[key] == nil {
		return apierrors.NewNotFound(endpointsResource, key.Name)
	}
	if err := checkMeta(endpointsResource, s.endpoints[key], preconditions); err != nil {
		return err
	}
	delete(s.endpoints, key)
	return nil
}

func (s *sliceStore) nextRevision() string {
	s.revision++
	return strconv.Itoa(s.revision)
}

func (s *sliceStore) nextUID() types.UID {
	return types.UID(fmt.Sprintf("00000000-0000-4000-9000-%012d", s.revision))
}

// checkMeta returns a conflict unless the stored object has each value that is expected.
func checkMeta(resource schema.GroupResource, stored *metav1.ObjectMeta, expected metav1.Preconditions) error {
	uid := cmp.Or(ptr.Deref(expected.UID, ""), stored.UID)
	version := cmp.Or(ptr.Deref(expected.ResourceVersion, ""), stored.ResourceVersion)
	if uid != stored.UID || version != stored.ResourceVersion {
		return apierrors.NewConflict(resource, stored.Name, errors.New("the object has been modified"))
	}
	return nil
}

func metaKey(meta *metav1.ObjectMeta) types.NamespacedName {
	return types.NamespacedName{Namespace: meta.Namespace, Name: meta.Name}
}

func invalidSlice(slice *discoveryv1.EndpointSlice, errs field.ErrorList) error {
	return apierrors.NewInvalid(schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}, slice.Name, errs)
}
