package syncer

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/signin"
	"headway/syncer/model"
)

// Settings reads Argo CD's ConfigMaps, and edits what sign-in rests on.
type Settings struct {
	*configStore
	accessFile *signin.File
	changed    *changes.Broadcast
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
