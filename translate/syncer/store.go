package syncer

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/svckit/svckit/translate"
)

// Store keeps the [translate.State] of each pair, under the key of its source. To keep
// one as text, use its String method and [translate.ParseState].
type Store interface {
	// Load returns the zero State for a pair that has none.
	Load(ctx context.Context, source types.NamespacedName) (translate.State, error)
	// Save is called when the State has changed. The zero State, whose text is empty,
	// means that the pair is gone.
	Save(ctx context.Context, source types.NamespacedName, state translate.State) error
}

type memoryStore struct {
	mutex  sync.Mutex
	states map[types.NamespacedName]translate.State
}

func (m *memoryStore) Load(_ context.Context, source types.NamespacedName) (translate.State, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.states[source], nil
}

func (m *memoryStore) Save(_ context.Context, source types.NamespacedName, state translate.State) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if state.Equal(translate.State{}) {
		delete(m.states, source)
		return nil
	}
	if m.states == nil {
		m.states = map[types.NamespacedName]translate.State{}
	}
	m.states[source] = state
	return nil
}
