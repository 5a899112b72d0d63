package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/internal/notify/outbox"
	"headway/syncer/internal/ownership"
)

// letter is the body of a message in the outbox. One of its first three fields is set.
// Releases store it: add fields, but rename and remove none.
type letter struct {
	Notification *notification `json:"notification,omitempty"`
	Status       *syncStatus   `json:"status,omitempty"`
	Pull         *pullRequest  `json:"pull,omitempty"`
	Receipt      *receipt      `json:"receipt,omitempty"`
}

// notification is filled in at each try, so the outbox holds no value of argocd-notifications-secret, and a fix to a template counts.
type notification struct {
	Trigger   string             `json:"trigger"`
	Templates []string           `json:"templates"`
	To        engine.Destination `json:"to"`
	Subject   *engine.Subject    `json:"subject"`
}

// appKey finds one Application, and no later one of the same name.
type appKey struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

func (k appKey) key() kube.Key {
	return kube.Key{Resource: control.Applications, Namespace: k.Namespace, Name: k.Name}
}

// receipt is what an Application must record before a message about it is delivered.
type receipt struct {
	App    appKey `json:"app"`
	Serial int64  `json:"serial"`
	// Key is that of a condition. A commit status has Status instead.
	Key     string `json:"key,omitempty"`
	BuiltIn bool   `json:"builtIn,omitempty"`
	Status  string `json:"status,omitempty"`
}

// transaction is messages, and the annotations that record them.
type transaction struct {
	ledger   *ledger
	app      appKey
	cluster  string
	messages []*outbox.Message[letter]
	changes  map[string]*string
}

// ledger keeps the outbox and the Applications in step, for one term of the Lease.
type ledger struct {
	config *Config
	outbox *outbox.Outbox[letter]

	// resumed is the share whose saved messages have been released. turn is held to read or change it.
	turn    sync.Mutex
	resumed *ownership.Share
}

func (c *Config) shard(cluster string) error {
	_, err := c.Gate.Shard(c.Gate.Share().Key(cluster))
	return err
}

func (c *Config) runs(cluster string) bool {
	share := c.Gate.Share()
	return share.Runs(share.Key(cluster))
}

// read returns false for an app that has gone.
func (l *ledger) read(ctx context.Context, app appKey) (annotated, bool, error) {
	obj, err := l.config.Control.Get(ctx, app.key())
	switch {
	case apierrors.IsNotFound(err), err == nil && obj.GetUID() != app.UID:
		return annotated{}, false, nil
	case err != nil:
		return annotated{}, false, err
	}
	return annotatedOf(obj.GetResourceVersion(), obj.GetAnnotations()), true, nil
}

// annotate returns false for an app that has gone.
func (l *ledger) annotate(ctx context.Context, app appKey, cluster string, changes map[string]*string) (annotated, bool, error) {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": app.UID, "annotations": changes}})
	if err != nil {
		return annotated{}, false, err
	}
	obj, err := l.config.Control.Patch(ctx, func() error { return l.config.shard(cluster) }, app.key(), patch)
	if err == nil {
		return annotatedOf(obj.GetResourceVersion(), obj.GetAnnotations()), true, nil
	}
	if _, exists, unknown := l.read(ctx, app); unknown == nil && !exists {
		return annotated{}, false, nil
	}
	return annotated{}, false, fmt.Errorf("record what is sent in the Application: %w", err)
}

// commit may be called again after a failure. It returns the annotations as they then stand.
func (t *transaction) commit(ctx context.Context, before annotated) (annotated, error) {
	for _, m := range t.messages {
		if err := t.ledger.outbox.Save(ctx, m); err != nil {
			return before, err
		}
	}
	after, exists, err := t.ledger.annotate(ctx, t.app, t.cluster, t.changes)
	if err != nil {
		return before, err
	}
	t.ledger.outbox.Release(t.messages...)
	if !exists {
		after = before.with(t.changes)
	}
	return after, nil
}

// with stands in for the annotations of an app that has gone, while its last states are evaluated.
func (a annotated) with(changes map[string]*string) annotated {
	a.version = ""
	for key, value := range changes {
		text := ""
		if value != nil {
			text = *value
		}
		if key == argoAnnotation {
			a.argo = text
		} else {
			a.own = text
		}
	}
	return a
}

// resume releases what earlier writers have left of the clusters that have come to this process since the last call.
// Where that died between saving a message and recording it, it is recorded now.
func (l *ledger) resume(ctx context.Context) error {
	l.turn.Lock()
	defer l.turn.Unlock()
	share := l.config.Gate.Share()
	if share == l.resumed {
		return nil
	}
	messages, err := l.outbox.Load(ctx)
	if err != nil {
		return err
	}
	messages = slices.DeleteFunc(messages, func(m *outbox.Message[letter]) bool { return !share.Gained(m.Cluster, l.resumed) })
	byApp := map[appKey][]*outbox.Message[letter]{}
	receipts := map[*outbox.Message[letter]]receipt{}
	for _, m := range messages {
		if body, err := m.Body(); err == nil && body.Receipt != nil { // Its lane reports one that cannot be read.
			byApp[body.Receipt.App], receipts[m] = append(byApp[body.Receipt.App], m), *body.Receipt
		}
	}
	for app, own := range byApp {
		stored, exists, err := l.read(ctx, app)
		if err != nil {
			return err
		}
		remembered := readMemory(app.UID, stored)
		recorded := remembered.Serial
		for _, m := range own {
			if receipts[m].Serial > recorded {
				remembered.record(receipts[m], m.At)
			}
		}
		if exists && remembered.Serial > recorded {
			if _, _, err := l.annotate(ctx, app, own[0].Cluster, remembered.changes(stored)); err != nil {
				return err
			}
		}
	}
	l.outbox.Release(messages...)
	l.resumed = share
	return nil
}
