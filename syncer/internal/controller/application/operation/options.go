package operation

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/kube/manifest"
)

const (
	// minRetryDelay keeps endless retries from hammering the cluster.
	minRetryDelay = 250 * time.Millisecond
	// maxRetryDelay and maxRetryFactor keep the arithmetic in range.
	maxRetryDelay  = 30 * 24 * time.Hour
	maxRetryFactor = 1000
)

// RetryDelay returns the pause before retry n, which counts from 1. As in Argo CD, the first is already grown once.
func RetryDelay(retry api.Retry, n int64) (time.Duration, error) {
	b := cmp.Or(retry.Backoff, &api.Backoff{})
	first, err := api.ParseDuration("retry.backoff.duration", cmp.Or(b.Duration, "5s"))
	if err != nil {
		return 0, err
	}
	limit, err := api.ParseDuration("retry.backoff.maxDuration", cmp.Or(b.MaxDuration, "3m"))
	if err != nil {
		return 0, err
	}
	factor := min(max(*cmp.Or(b.Factor, new(int64(2))), 1), maxRetryFactor)
	policy := backoff.Policy{First: first, Limit: min(cmp.Or(limit, 24*time.Hour), maxRetryDelay), Factor: float64(factor)}
	return max(policy.After(int(n)+1), minRetryDelay), nil
}

// Timeout returns how long a sync of the app may take. Zero is for ever.
func Timeout(app *api.Application, fallback time.Duration) (time.Duration, error) {
	own, err := manifest.Annotations(app.Annotations).Timeout()
	return *cmp.Or(own, &fallback), err
}

// Propagation returns the policy that the sync options ask for, if any.
func Propagation(options api.SyncOptions) (metav1.DeletionPropagation, error) {
	switch policy := options.Value("PrunePropagationPolicy"); policy {
	case "":
		return "", nil
	case "foreground":
		return metav1.DeletePropagationForeground, nil
	case "background":
		return metav1.DeletePropagationBackground, nil
	case "orphan":
		return metav1.DeletePropagationOrphan, nil
	default:
		return "", fmt.Errorf("the sync option PrunePropagationPolicy is %q; use foreground, background or orphan", policy)
	}
}

// Validate says why a sync cannot even be planned.
func Validate(app *api.Application, op *api.Operation) error {
	if op.Sync == nil {
		return errors.New("the operation has no sync field, so there is nothing to do")
	}
	_, badTimeout := Timeout(app, 0)
	_, badBackoff := RetryDelay(op.Retry, 1)
	_, badPolicy := Propagation(op.Sync.SyncOptions)
	return errors.Join(badTimeout, badBackoff, badPolicy)
}
