package kube

import (
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// conflictTries has no pause between tries: each reads the object again, which takes a round trip.
var conflictTries = wait.Backoff{Steps: 10}

// RetryOnConflict calls write again while it fails with an error that isConflict accepts, and returns its last error.
// write must read the object again each time.
func RetryOnConflict(isConflict func(error) bool, write func() error) (err error) {
	// retry.OnError would return an earlier conflict in place of a context's error.
	_ = retry.OnError(conflictTries, isConflict, func() error {
		err = write()
		return err
	})
	return err
}
