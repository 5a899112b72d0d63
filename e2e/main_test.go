// Package e2e tests the headway binary from outside, against the sandbox. Each file covers one behavior.
package e2e

import (
	"testing"

	"headway/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
