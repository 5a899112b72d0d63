package syncer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
)

// configStore writes the objects of the control namespace that settings are read from. The next snapshot has each write at once.
type configStore struct {
	namespace string
	feed      *settingsfeed.Feed
	gate      *ownership.Gate
	control   *control.Client
}

// save edits an object, or if it is absent creates it from blank.
func save[T any, P interface {
	*T
	metav1.Object
}](ctx context.Context, s *configStore, gate control.Gate, resource schema.GroupVersionResource, blank P, change func(*T) error) error {
	key := kube.Key{Resource: resource, Namespace: s.namespace, Name: blank.GetName()}
	saved, err := control.Update(ctx, s.control, gate, key, change)
	if apierrors.IsNotFound(err) {
		blank.SetNamespace(s.namespace)
		if err = change(blank); err == nil {
			saved, err = s.control.Create(ctx, gate, resource, blank)
		}
	}
	if err == nil {
		s.feed.See(saved)
	}
	return coded(err)
}

func blankSecret(name string, labels map[string]string) *corev1.Secret {
	return &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}

// saveSecret edits the data of a Secret, and creates it with these labels if it is absent.
func (s *configStore) saveSecret(ctx context.Context, gate control.Gate, name string, labels map[string]string, change func(map[string][]byte) error) error {
	return save(ctx, s, gate, control.Secrets, blankSecret(name, labels), func(secret *corev1.Secret) error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		return change(secret.Data)
	})
}

// saveConfigMap edits the data of one of Argo CD's ConfigMaps, and creates it if it is absent.
func (s *configStore) saveConfigMap(ctx context.Context, name string, change func(map[string]string) error) error {
	blank := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{settings.LabelPartOf: "argocd"}},
	}
	return save(ctx, s, s.gate.Own, control.ConfigMaps, blank, func(cm *corev1.ConfigMap) error {
		if cm.Data == nil {
			cm.Data = map[string]string{}
		}
		return change(cm.Data)
	})
}

func (s *configStore) secretKey(name string) kube.Key {
	return kube.Key{Resource: control.Secrets, Namespace: s.namespace, Name: name}
}

func (s *configStore) delete(ctx context.Context, key kube.Key) error {
	obj, err := s.control.Get(ctx, key)
	if err == nil {
		err = s.control.Delete(ctx, s.gate.Own, key, obj.GetUID())
	}
	if err == nil && len(obj.GetFinalizers()) == 0 {
		s.feed.Forget(obj)
	}
	return coded(err)
}

// secretName depends on nothing but what the Secret is for.
func secretName(prefix, project, url string) string {
	sum := sha256.Sum256([]byte(project + " " + url))
	return fmt.Sprintf("%s-%x", prefix, sum[:6])
}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }
