package syncer

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Settings reads and edits what is in the control namespace beside apps and sets: sign-in, projects and repositories.
type Settings struct {
	namespace  string
	feed       *settingsfeed.Feed
	gate       *ownership.Gate
	control    *control.Client
	sources    *source.Hub
	accessFile *signin.File
	apps       *Applications
	changed    *runtime.Broadcast
}

// Access returns the settings for sign-in and roles, or nil until they have been read.
func (s *Settings) Access() *model.Access {
	if !s.feed.Tried() {
		return nil
	}
	access := s.feed.Snapshot().Access
	if s.gate.Observing() != nil {
		return s.accessFile.Over(access)
	}
	return access
}

// UpdateAccessSecret edits argocd-secret, or its stand-in in the data directory while Headway only observes.
func (s *Settings) UpdateAccessSecret(ctx context.Context, change func(data map[string][]byte) error) error {
	if s.gate.Observing() != nil {
		defer s.changed.Notify()
		return s.accessFile.Update(s.feed.Snapshot().Access, change)
	}
	// A new Secret with only this change would take the place of the values that still hold.
	if err := s.feed.Snapshot().MissingSecret; err != nil {
		return model.Errorf(model.Unavailable, "%w", err)
	}
	return s.saveSecret(ctx, s.gate.Own, settings.SecretName, nil, change)
}

// UpdateRevoked edits the Secret that lists the revoked sessions. It needs no Lease, as people sign out
// on a standby too, and an edit only adds to what others wrote. It fails with model.Refused while Headway only observes.
func (s *Settings) UpdateRevoked(ctx context.Context, change func(data map[string][]byte) error) error {
	if err := s.gate.Observing(); err != nil {
		return model.Errorf(model.Refused, "%w", err)
	}
	save := func() error {
		return s.saveSecret(ctx, s.gate.Observing, model.RevokedSecret, map[string]string{settings.LabelPartOf: "argocd"}, change)
	}
	err := save()
	if apierrors.IsAlreadyExists(err) {
		err = save()
	}
	if err != nil {
		return model.Errorf(model.Unavailable, "%w", err)
	}
	return nil
}

// UpdateProject edits a project.
func (s *Settings) UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error {
	key := kube.Key{Resource: control.Projects, Namespace: s.namespace, Name: name}
	project, err := control.Update(ctx, s.control, s.gate.Own, key, change)
	if err != nil {
		return coded(err)
	}
	s.feed.See(project)
	return nil
}

// saveSecret edits a Secret of the control namespace, and creates it with these labels if it is absent.
func (s *Settings) saveSecret(ctx context.Context, gate control.Gate, name string, labels map[string]string, change func(map[string][]byte) error) error {
	key := kube.Key{Resource: control.Secrets, Namespace: s.namespace, Name: name}
	edit := func(secret *corev1.Secret) error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		return change(secret.Data)
	}
	saved, err := control.Update(ctx, s.control, gate, key, edit)
	if apierrors.IsNotFound(err) {
		secret := &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name, Labels: labels},
		}
		if err = edit(secret); err == nil {
			saved, err = s.control.Create(ctx, gate, control.Secrets, secret)
		}
	}
	if err != nil {
		return coded(err)
	}
	s.feed.See(saved)
	return nil
}
