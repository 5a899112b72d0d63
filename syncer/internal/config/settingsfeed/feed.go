// Package settingsfeed keeps one settings.Snapshot current, from the ConfigMaps, Secrets and projects
// of the control namespace. A list that fails is never taken for an empty one, and settings that vanish
// or break keep their last good values, which a Secret carries over to the next process.
package settingsfeed

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

var (
	configMapKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
	settingsKinds = []schema.GroupVersionKind{configMapKind, secretKind, api.AppProjectKind}
)

// Feed is safe for concurrent use.
type Feed struct {
	namespace string
	// appNamespaces are those of the flag.
	appNamespaces []string
	observe       bool
	changed       func()
	latest        atomic.Pointer[state]

	mu      sync.Mutex
	objects map[string]map[string]*unstructured.Unstructured // by kind and name
	// unread holds, for each kind that has been tried, why it has never been listed. A listed kind has nil.
	unread map[string]error
	// lastGood is nil until every kind has been listed.
	lastGood *settings.LastGood
	past     past
}

type state struct {
	snapshot *settings.Snapshot
	tried    bool
	// fault means that a kind has never been listed. A failed list is not an empty one, so nothing may act on snapshot.
	fault error
	// unsaved is the last good settings as JSON, if their Secret holds something else.
	unsaved           []byte
	hadDefaultProject bool
}

// New returns a Feed that calls changed after each new snapshot. With observe, Secrets that may not be read are no fault.
func New(namespace string, appNamespaces []string, observe bool, changed func()) *Feed {
	f := &Feed{
		namespace: namespace, appNamespaces: appNamespaces, observe: observe, changed: changed,
		objects: map[string]map[string]*unstructured.Unstructured{}, unread: map[string]error{},
	}
	for _, kind := range settingsKinds {
		f.objects[kind.Kind] = map[string]*unstructured.Unstructured{}
	}
	f.latest.Store(&state{snapshot: settings.Parse(settings.Input{})})
	return f
}

// Snapshot returns the settings as far as they are known.
func (f *Feed) Snapshot() *settings.Snapshot { return f.latest.Load().snapshot }

// Tried reports whether each kind has been asked for once, whatever the answer.
func (f *Feed) Tried() bool { return f.latest.Load().tried }

// Fault says which kind has never been listed, if any.
func (f *Feed) Fault() error { return f.latest.Load().fault }

// Whole returns the snapshot, unless a part of the settings is missing from it.
func (f *Feed) Whole() (*settings.Snapshot, error) {
	now := f.latest.Load()
	if !now.tried {
		return nil, model.Errorf(model.Unavailable, "the settings have not been read yet")
	}
	return now.snapshot, now.fault
}

// Follow works until ctx ends.
func (f *Feed) Follow(ctx context.Context, home *kube.Cluster, client *control.Client) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range settingsKinds {
		spec := kube.FollowSpec{
			Kind: kind, Namespace: f.namespace, Relist: control.RelistEvery,
			OnList:   func(all []*unstructured.Unstructured) { f.replace(kind.Kind, all) },
			OnChange: f.See,
			OnDelete: f.Forget,
			OnError: func(err error) {
				if f.fail(kind.Kind, err) && kind == secretKind {
					f.fetchAccessSecret(ctx, client)
				}
			},
		}
		group.Go(func() error { return home.Follow(ctx, spec) })
	}
	return group.Wait()
}

// fetchAccessSecret lets people sign in, and read the fault, while Secrets cannot be listed.
func (f *Feed) fetchAccessSecret(ctx context.Context, client *control.Client) {
	if secret, err := client.Get(ctx, kube.Key{Resource: control.Secrets, Namespace: f.namespace, Name: settings.SecretName}); err == nil {
		f.See(secret)
	}
}

// isSetting leaves out what else the namespace holds, such as Helm's release Secrets.
func isSetting(obj *unstructured.Unstructured) bool {
	labels := obj.GetLabels()
	switch obj.GetKind() {
	case configMapKind.Kind:
		return strings.HasPrefix(obj.GetName(), "argocd-")
	case secretKind.Kind:
		return slices.Contains([]string{settings.SecretName, settings.DexTLSName, settings.NotificationsSecretName, lastGoodSecret}, obj.GetName()) ||
			labels[settings.LabelSecretType] != "" || labels[settings.LabelOwnSecretType] != "" || labels[settings.LabelPartOf] == "argocd"
	}
	return true
}

func (f *Feed) replace(kind string, all []*unstructured.Unstructured) {
	f.edit("", func() bool {
		f.unread[kind] = nil
		clear(f.objects[kind])
		for _, obj := range all {
			if isSetting(obj) {
				f.objects[kind][obj.GetName()] = obj
			}
		}
		return true
	})
}

// See takes a watch event, or the reply to a write, whichever is newer.
func (f *Feed) See(obj *unstructured.Unstructured) {
	if !isSetting(obj) {
		f.Forget(obj)
		return
	}
	f.edit(obj.GetName(), func() bool {
		held := f.objects[obj.GetKind()][obj.GetName()]
		if held != nil && !control.Newer(obj.GetResourceVersion(), held.GetResourceVersion()) {
			return false
		}
		f.objects[obj.GetKind()][obj.GetName()] = obj
		return true
	})
}

// Forget takes the deletion of an object.
func (f *Feed) Forget(obj *unstructured.Unstructured) {
	f.edit(obj.GetName(), func() bool {
		held := f.objects[obj.GetKind()][obj.GetName()]
		if held == nil || held.GetUID() != obj.GetUID() {
			return false
		}
		delete(f.objects[obj.GetKind()], obj.GetName())
		return true
	})
}

// ReopenLocal forgets the lost Secret that limited the local cluster.
func (f *Feed) ReopenLocal() {
	f.edit("", func() bool {
		shut := f.Snapshot().ShutLocal != nil
		if shut {
			f.lastGood.LimitedLocal = nil
		}
		return shut
	})
}

// fail reports whether the kind has never been listed. After a list, the last known objects serve through a fault.
func (f *Feed) fail(kind string, err error) (unread bool) {
	f.edit("", func() bool {
		before, tried := f.unread[kind]
		if err == nil || (tried && before == nil) {
			return false
		}
		if f.observe && kind == secretKind.Kind && apierrors.IsForbidden(err) {
			err = nil // Read-only credentials often cannot read Secrets. Public repositories and the local cluster need none.
		}
		f.unread[kind], unread = err, err != nil
		return true
	})
	return unread
}

// edit makes a change to the object with this name, or to several.
func (f *Feed) edit(name string, change func() bool) {
	f.mu.Lock()
	changed := change() && len(f.unread) == len(settingsKinds)
	if changed {
		before, now := f.latest.Load(), f.parse()
		// Headway's own save changes no setting, so it need not make every app compare again.
		if name == lastGoodSecret && now.unsaved == nil && before.fault == nil {
			now.snapshot, changed = before.snapshot, false
		}
		f.latest.Store(now)
	}
	f.mu.Unlock()
	if changed {
		f.changed()
	}
}

func (f *Feed) parse() *state {
	next := &state{tried: true}
	for _, kind := range settingsKinds {
		if err := f.unread[kind.Kind]; err != nil {
			next.fault = &model.Fault{Kind: model.FaultSettings, Subject: "settings in namespace " + f.namespace, Err: fmt.Errorf("%ss cannot be listed: %w", kind.Kind, err)}
		}
	}
	in := settings.Input{NoDefaultProject: f.past != unused}
	var problems []string
	in.ConfigMaps, _ = decodeAll[corev1.ConfigMap](f.objects[configMapKind.Kind], &problems)
	in.Secrets, _ = decodeAll[corev1.Secret](f.objects[secretKind.Kind], &problems)
	in.Projects, in.UnreadableProjects = decodeAll[api.AppProject](f.objects[api.AppProjectKind.Kind], &problems)
	if next.fault != nil {
		next.snapshot = settings.Parse(in)
		return next
	}
	saved := savedIn(in.Secrets)
	if f.lastGood == nil {
		f.lastGood = new(decodeLastGood(saved))
	}
	f.lastGood.HadDefaultProject = f.lastGood.HadDefaultProject || f.past == used
	next.snapshot, *f.lastGood = f.lastGood.Parse(in, time.Now())
	next.snapshot.Problems = append(next.snapshot.Problems, problems...)
	next.hadDefaultProject = f.lastGood.HadDefaultProject
	if now := encodeLastGood(f.lastGood); !bytes.Equal(now, saved) {
		next.unsaved = now
	}
	return next
}

func decodeAll[T any](objects map[string]*unstructured.Unstructured, problems *[]string) (all []*T, unreadable []string) {
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if typed, err := control.Decode[T](objects[name]); err != nil {
			*problems, unreadable = append(*problems, err.Error()), append(unreadable, name)
		} else {
			all = append(all, typed)
		}
	}
	return all, unreadable
}
