package kubelet

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	configMapKind = "ConfigMap"
	secretKind    = "Secret"
)

// need is a Secret or ConfigMap, or one key of it, that a pod refers to.
type need struct {
	kind, name, key string
	optional        *bool
}

func volumeNeeds(volume corev1.Volume) (needs []need) {
	if s := volume.Secret; s != nil {
		needs = append(needs, need{secretKind, s.SecretName, "", s.Optional})
	}
	if m := volume.ConfigMap; m != nil {
		needs = append(needs, need{configMapKind, m.Name, "", m.Optional})
	}
	// The service account's volume waits only for a controller, and every pod has it.
	if volume.Projected == nil || strings.HasPrefix(volume.Name, "kube-api-access-") {
		return needs
	}
	for _, source := range volume.Projected.Sources {
		if s := source.Secret; s != nil {
			needs = append(needs, need{secretKind, s.Name, "", s.Optional})
		}
		if m := source.ConfigMap; m != nil {
			needs = append(needs, need{configMapKind, m.Name, "", m.Optional})
		}
	}
	return needs
}

func envNeeds(c *corev1.Container) (needs []need) {
	for _, from := range c.EnvFrom {
		if s := from.SecretRef; s != nil {
			needs = append(needs, need{secretKind, s.Name, "", s.Optional})
		}
		if m := from.ConfigMapRef; m != nil {
			needs = append(needs, need{configMapKind, m.Name, "", m.Optional})
		}
	}
	for _, env := range c.Env {
		if env.ValueFrom == nil {
			continue
		}
		if s := env.ValueFrom.SecretKeyRef; s != nil {
			needs = append(needs, need{secretKind, s.Name, s.Key, s.Optional})
		}
		if m := env.ValueFrom.ConfigMapKeyRef; m != nil {
			needs = append(needs, need{configMapKind, m.Name, m.Key, m.Optional})
		}
	}
	return needs
}

// unmet returns the kubelet's words for the first need that is not met, or "".
func (k *kubelet) unmet(ctx context.Context, namespace string, needs []need) (string, error) {
	for _, n := range needs {
		if n.optional != nil && *n.optional {
			continue
		}
		switch hasKey, err := k.lookup(ctx, namespace, n); {
		case apierrors.IsNotFound(err):
			return fmt.Sprintf("%s %q not found", strings.ToLower(n.kind), n.name), nil
		case err != nil:
			return "", err
		case n.key != "" && !hasKey:
			return fmt.Sprintf("couldn't find key %s in %s %s/%s", n.key, n.kind, namespace, n.name), nil
		}
	}
	return "", nil
}

func (k *kubelet) lookup(ctx context.Context, namespace string, n need) (hasKey bool, err error) {
	if n.kind == secretKind {
		secret, err := k.client.CoreV1().Secrets(namespace).Get(ctx, n.name, metav1.GetOptions{})
		if err == nil {
			_, hasKey = secret.Data[n.key]
		}
		return hasKey, err
	}
	configMap, err := k.client.CoreV1().ConfigMaps(namespace).Get(ctx, n.name, metav1.GetOptions{})
	if err == nil {
		_, hasKey = configMap.Data[n.key]
	}
	return hasKey, err
}
