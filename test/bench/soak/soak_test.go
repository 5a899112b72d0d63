//go:build linux

package soak

import (
	"testing"
	"time"
)

func TestShortSoak(t *testing.T) {
	Run(t, Options{Seed: 1, Apps: 4, Duration: 15 * time.Second, FaultEvery: 4})
}
