package syncer

import (
	"context"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const initialPasswordSecret = "argocd-initial-admin-secret"

// Access returns the settings for sign-in and roles, or nil until they have been read.
func (e *Engine) Access() *model.Access {
	if !e.settings.Tried() {
		return nil
	}
	access := e.settings.Snapshot().Access
	if e.gate.Observing() != nil {
		return e.accessFile.Over(access)
	}
	return access
}

// UpdateAccessSecret edits argocd-secret, or its stand-in in the data folder while Headway only observes.
func (e *Engine) UpdateAccessSecret(ctx context.Context, change func(data map[string][]byte) error) error {
	if e.gate.Observing() != nil {
		defer e.changed.Notify()
		return e.accessFile.Update(e.settings.Snapshot().Access, change)
	}
	// A new Secret with only this change would take the place of the values that still hold.
	if err := e.settings.Snapshot().MissingSecret; err != nil {
		return model.Errorf(model.Unavailable, "%w", err)
	}
	return e.saveSecret(ctx, e.gate.Own, settings.SecretName, nil, change)
}

// UpdateRevoked edits the Secret that lists the revoked sessions. It needs no Lease, as people sign out
// on a standby too, and an edit only adds to what others wrote. It fails with model.Refused while Headway only observes.
func (e *Engine) UpdateRevoked(ctx context.Context, change func(data map[string][]byte) error) error {
	if err := e.gate.Observing(); err != nil {
		return model.Errorf(model.Refused, "%w", err)
	}
	save := func() error {
		return e.saveSecret(ctx, e.gate.Observing, model.RevokedSecret, map[string]string{settings.LabelPartOf: "argocd"}, change)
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
func (e *Engine) UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error {
	key := kube.Key{Resource: control.Projects, Namespace: e.config.Namespace, Name: name}
	project, err := control.Update(ctx, e.control, e.gate.Own, key, change)
	if err != nil {
		return coded(err)
	}
	e.settings.See(project)
	return nil
}

// saveSecret edits a Secret of the control namespace, and creates it with these labels if it is absent.
func (e *Engine) saveSecret(ctx context.Context, gate control.Gate, name string, labels map[string]string, change func(map[string][]byte) error) error {
	key := kube.Key{Resource: control.Secrets, Namespace: e.config.Namespace, Name: name}
	edit := func(secret *corev1.Secret) error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		return change(secret.Data)
	}
	saved, err := control.Update(ctx, e.control, gate, key, edit)
	if apierrors.IsNotFound(err) {
		secret := &corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: name, Labels: labels},
		}
		if err = edit(secret); err == nil {
			saved, err = e.control.Create(ctx, gate, control.Secrets, secret)
		}
	}
	if err != nil {
		return coded(err)
	}
	e.settings.See(saved)
	return nil
}

// ensureSignIn makes the signing key and the first password where they are missing. A standby leaves that to the writer.
func (e *Engine) ensureSignIn(ctx context.Context) error {
	observing := e.gate.Observing() != nil
	if _, unread := e.settings.Whole(); (observing && unread != nil) || (!observing && e.gate.Own() != nil) {
		return nil
	}
	return e.UpdateAccessSecret(ctx, func(data map[string][]byte) error {
		password, err := signin.Complete(data)
		if err != nil || password == nil {
			return err
		}
		// The password is saved before its hash, so that a crash between the two locks nobody out.
		return e.saveFirstPassword(ctx, password, observing)
	})
}

func (e *Engine) saveFirstPassword(ctx context.Context, password []byte, observing bool) error {
	if observing {
		path := filepath.Join(e.config.DataDir, "initial-admin-password")
		e.log.Info("made the first password for admin", "file", path)
		return os.WriteFile(path, password, 0o600)
	}
	e.log.Info("made the first password for admin", "secret", e.config.Namespace+"/"+initialPasswordSecret)
	return e.saveSecret(ctx, e.gate.Own, initialPasswordSecret, nil, func(data map[string][]byte) error {
		data["password"] = password
		return nil
	})
}
