package settingsfeed

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
)

// past says whether a controller had been at work in the namespace when this process started.
type past int

const (
	unknown past = iota
	unused
	used
)

// ReadPast looks once for the work of Argo CD or of Headway's first release, which kept no last good settings.
// Nothing stands in for a missing default project unless it has found none.
func (f *Feed) ReadPast(ctx context.Context, client *control.Client) error {
	if f.knownPast() != unknown {
		return nil
	}
	compared, err := client.HasComparedApps(ctx, f.namespace)
	if err != nil {
		return err
	}
	f.edit("", func() bool {
		if f.past = unused; compared {
			f.past = used
		}
		return true
	})
	return nil
}

func (f *Feed) knownPast() past {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.past
}

// FirstInstall reports whether no default project has ever been seen, by this process or an earlier one.
// It asks the API server, so that it can answer before the feed runs.
func (f *Feed) FirstInstall(ctx context.Context, client *control.Client) (bool, error) {
	if f.knownPast() != unused || f.latest.Load().hadDefaultProject {
		return false, nil
	}
	obj, err := client.Get(ctx, kube.Key{Resource: control.Secrets, Namespace: f.namespace, Name: lastGoodSecret})
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("read the Secret %s: %w", lastGoodSecret, err)
	}
	secret, err := control.Decode[corev1.Secret](obj)
	if err != nil {
		return false, err
	}
	return !decodeLastGood(savedIn([]*corev1.Secret{secret})).HadDefaultProject, nil
}
