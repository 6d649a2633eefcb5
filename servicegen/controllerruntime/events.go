package controllerruntime

import (
	"context"
	"fmt"
	"hash/fnv"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/svckit/svckit/servicegen/plan"
)

const (
	// maxEventNote is the most bytes that the server accepts in an Event's note.
	maxEventNote = 1024
	// maxName is the most bytes in a field manager, and in an Event's reportingInstance.
	maxName = 128
	// lastEventsTimeout is how long Events may take to reach the server once the manager is stopping.
	lastEventsTimeout = 5 * time.Second
)

// record raises an Event on the owner.
func (s *Services) record(owner client.Object, event plan.Event) {
	if s.opts.Recorder == nil || isNil(owner) {
		return
	}
	note := oneLine(event.Message)
	if len(note) > maxEventNote {
		note = strings.ToValidUTF8(note[:maxEventNote], "")
	}
	// client-go's recorders take two Events that differ only in their notes for one, and keep the
	// first note. They do compare the related objects, so a digest there keeps each readable.
	digest := fnv.New64a()
	digest.Write([]byte(note))
	related := event.Related
	related.FieldPath = fmt.Sprintf("note{%016x}", digest.Sum64())
	s.opts.Recorder.Eventf(owner, &related, event.Type, event.Reason, string(event.Action), "%s", note)
}

// oneLine replaces control characters, which an error of the caller's may have from its users.
func oneLine(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
}

// recorder is the default for [Options].Recorder. The manager's own will not do: v0.22 has only
// GetEventRecorderFor, which later versions deprecate.
//
// It records in the background until the manager begins to stop. The passes that are still running
// then may say what a recreate has lost, and the process may exit right after them. So their
// Events are sent before they return.
type recorder struct {
	background     events.EventRecorder
	stopBackground func()
	isStopping     atomic.Bool

	mgr            manager.Manager
	sink           eventsclient.EventsV1Interface
	name, instance string
}

func startRecorder(mgr manager.Manager, name string) (*recorder, error) {
	host, _ := os.Hostname() // client-go goes on without it too.
	name = within(maxName-len("-"+host), name)
	r := &recorder{mgr: mgr, name: name, instance: name + "-" + host}
	var err error
	r.sink, err = eventsclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: r.sink})
	recording, cancel := context.WithCancel(context.Background())
	r.background = broadcaster.NewRecorder(mgr.GetScheme(), name)
	r.stopBackground = func() {
		cancel()
		broadcaster.Shutdown()
	}
	// Recording starts now, because a controller may run before any other runnable does.
	err = broadcaster.StartRecordingToSinkWithContext(recording)
	if err == nil {
		err = mgr.Add(r)
	}
	if err != nil {
		r.stopBackground()
		return nil, err
	}
	return r, nil
}

// Start implements [manager.Runnable]. It returns when the manager begins to stop.
func (r *recorder) Start(ctx context.Context) error {
	<-ctx.Done()
	r.isStopping.Store(true)
	time.AfterFunc(lastEventsTimeout, r.stopBackground) // Some may still be on their way.
	return nil
}

// NeedLeaderElection is false, so that the manager stops the recorder before its controllers.
func (*recorder) NeedLeaderElection() bool { return false }

// Eventf implements [events.EventRecorder].
func (r *recorder) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	if !r.isStopping.Load() {
		r.background.Eventf(regarding, related, eventType, reason, action, note, args...)
		return
	}
	event := &eventsv1.Event{Type: eventType, Reason: reason, Action: action, Note: fmt.Sprintf(note, args...)}
	event.Related, _ = related.(*corev1.ObjectReference)
	if err := r.send(regarding, event); err != nil {
		r.mgr.GetLogger().Error(err, "Could not record an Event", "reason", reason, "note", event.Note)
	}
}

// send completes an Event and creates it.
func (r *recorder) send(regarding runtime.Object, event *eventsv1.Event) error {
	ref, err := reference.GetReference(r.mgr.GetScheme(), regarding)
	if err != nil {
		return err
	}
	event.Regarding = *ref
	event.EventTime = metav1.NowMicro()
	event.Name = util.GenerateEventName(ref.Name, event.EventTime.UnixNano())
	event.Namespace = ref.Namespace
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	event.ReportingController = r.name
	event.ReportingInstance = r.instance

	ctx, cancel := context.WithTimeout(context.Background(), lastEventsTimeout)
	defer cancel()
	_, err = r.sink.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
