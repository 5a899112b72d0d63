// Package outbox keeps messages until they have been delivered. Each is a Secret in the control namespace, and not a row
// in the history, so that a standby with its own data directory finds what the writer left.
//
// Each lane delivers one message at a time, so a service that hangs delays only its own, and a crash repeats at most one of them.
package outbox

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const (
	label = "headway/outbox"
	// MostPerLane bounds what a service that is down can cost the control cluster.
	MostPerLane = 2000
	// Lifetime is how long a message is tried.
	Lifetime = 24 * time.Hour
)

// Header is what the outbox knows of a message. Releases store it: add fields, but rename and remove none.
type Header struct {
	// Lane is named on the System page. The messages of one Chain, in one lane, are delivered in order.
	Lane  string    `json:"lane"`
	Chain string    `json:"chain"`
	At    time.Time `json:"at"`
	// About names the message for a person.
	About string `json:"about"`
	// Cluster is the address of the cluster whose replica delivers it. It is empty for the leader's, and if there are no replicas.
	Cluster string `json:"cluster,omitempty"`
}

// Message is one thing to deliver, with a body of type T.
type Message[T any] struct {
	Header
	name string
	// uid is that of its Secret. It is empty for a message that has not been saved.
	uid    types.UID
	packed []byte
}

// NewMessage takes an ID that is the same for each attempt to save this message, and for no other.
func NewMessage[T any](id string, header Header, body *T) (*Message[T], error) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(zipped).Encode(body), zipped.Close())
	return &Message[T]{Header: header, name: fmt.Sprintf("headway-outbox-%.12x", sha256.Sum256([]byte(id))), packed: packed.Bytes()}, err
}

// Body decodes it anew at each call, as many messages may wait for long.
func (m *Message[T]) Body() (*T, error) {
	zipped, err := gzip.NewReader(bytes.NewReader(m.packed))
	if err != nil {
		return nil, err
	}
	body := new(T)
	return body, json.NewDecoder(zipped).Decode(body)
}

// Deliver hands a message over.
type Deliver[T any] func(ctx context.Context, body *T) error

// Config is all that an Outbox is given.
type Config[T any] struct {
	Control   *control.Client
	Namespace string
	// Gate says why this process may write nothing now, and Shard why it may not save or deliver the messages of a cluster.
	Gate  control.Gate
	Shard func(cluster string) error
	// Runs is false for a cluster that has gone to another replica, which finds its saved messages.
	Runs func(cluster string) bool
	// Open returns the means to deliver the messages of one lane.
	Open func() Deliver[T]
	// Changed is called when Lanes may give another answer.
	Changed func()
	Log     *slog.Logger
}

// Outbox is safe for concurrent use.
type Outbox[T any] struct {
	config Config[T]
	// A lane starts with its first message, and ends with life.
	life    context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu    sync.Mutex
	lanes map[string]*lane[T]
}

// New delivers what it is given until Close.
func New[T any](config Config[T]) *Outbox[T] {
	life, stop := context.WithCancel(context.Background())
	return &Outbox[T]{config: config, life: life, stop: stop, lanes: map[string]*lane[T]{}}
}

// Close stops every delivery. Saved messages stay for the next Load.
func (o *Outbox[T]) Close() {
	o.mu.Lock()
	o.stop()
	o.mu.Unlock()
	o.workers.Wait()
}

// Load returns the saved messages, oldest first. None is delivered until it is released.
func (o *Outbox[T]) Load(ctx context.Context) ([]*Message[T], error) {
	objects, err := o.config.Control.ListLabeled(ctx, control.Secrets, o.config.Namespace, label)
	if err != nil {
		return nil, err
	}
	var messages []*Message[T]
	for _, obj := range objects {
		m := &Message[T]{name: obj.GetName(), uid: obj.GetUID()}
		secret, err := control.Decode[corev1.Secret](obj)
		if err == nil {
			m.packed, err = secret.Data["body"], json.Unmarshal(secret.Data["header"], &m.Header)
		}
		if err != nil {
			o.config.Log.Warn("a Secret of the outbox cannot be read, and is left as it is", "secret", m.name, "error", err)
			continue
		}
		messages = append(messages, m)
	}
	slices.SortFunc(messages, func(a, b *Message[T]) int { return a.At.Compare(b.At) })
	return messages, nil
}

// Save may be called again after a failure, whose outcome may not be known.
func (o *Outbox[T]) Save(ctx context.Context, m *Message[T]) error {
	if m.uid != "" {
		return nil
	}
	header, err := json.Marshal(m.Header)
	if err != nil {
		return err
	}
	saved, err := o.config.Control.Create(ctx, func() error { return o.config.Shard(m.Cluster) }, control.Secrets, &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: o.config.Namespace, Name: m.name, Labels: map[string]string{label: "true"}},
		Type:       label, Data: map[string][]byte{"header": header, "body": m.packed},
	})
	if apierrors.IsAlreadyExists(err) {
		saved, err = o.config.Control.Get(ctx, o.key(m))
	}
	if err != nil {
		return fmt.Errorf("save a message in the outbox: %w", err)
	}
	m.uid = saved.GetUID()
	return nil
}

func (o *Outbox[T]) key(m *Message[T]) kube.Key {
	return kube.Key{Resource: control.Secrets, Namespace: o.config.Namespace, Name: m.name}
}

// Release has messages delivered, saved or not.
func (o *Outbox[T]) Release(messages ...*Message[T]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range messages {
		if o.life.Err() != nil {
			return
		}
		l := o.lanes[m.Lane]
		if l == nil {
			l = newLane(o, m.Lane)
			o.lanes[m.Lane] = l
			o.workers.Go(func() { l.run(o.life) })
		}
		l.add(m)
	}
}

// Waiting counts the messages of a lane, and those of one of its chains whose delivery has not begun.
func (o *Outbox[T]) Waiting(lane, chain string) (inLane, inChain int) {
	o.mu.Lock()
	l := o.lanes[lane]
	o.mu.Unlock()
	if l == nil {
		return 0, 0
	}
	return l.waiting(chain)
}

// Hurry ends the pause before a chain's next try.
func (o *Outbox[T]) Hurry(lane, chain string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if l := o.lanes[lane]; l != nil {
		l.hurry(chain)
	}
}

// Lane is the state of one.
type Lane struct {
	Name string
	model.Contact
	Waiting int
}

// Lanes returns those that have had a message, by name.
func (o *Outbox[T]) Lanes() (all []Lane) {
	o.mu.Lock()
	lanes := slices.Collect(maps.Values(o.lanes))
	o.mu.Unlock()
	for _, l := range lanes {
		all = append(all, l.state())
	}
	slices.SortFunc(all, func(a, b Lane) int { return strings.Compare(a.Name, b.Name) })
	return all
}
