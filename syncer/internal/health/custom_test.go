package health_test

import (
	"testing"

	"headway/syncer/api"
)

var customKinds = map[string][]verdict{
	"Widget.example.com": {
		{"spec: {}", "", ""},
		{status("Colour=True"), "", ""},
		{status("Ready=True"), api.Healthy, "Ready is True"},
		{status("Ready=False/Provisioning"), api.Progressing, "Provisioning"},
		{status("Ready=False/InstallFailed"), api.Degraded, "InstallFailed"},
		{status("Ready=True", "Stalled=True"), api.Degraded, "Stalled"},
		{status("Ready=True", "Reconciling=True"), api.Progressing, "Reconciling"},
		{"spec: {suspend: true}, " + status("Ready=True"), api.Suspended, ""},
		{"metadata: {generation: 3}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 2}]}", api.Progressing, "generation 3"},
	},
	"Certificate.cert-manager.io": {
		{"spec: {}", api.Progressing, "not reported a status yet: Waiting for certificate"},
		{status("Ready=True"), api.Healthy, "says Healthy"},
	},
	"Bucket.s3.aws.upbound.io":   {{status("Synced=False/ReconcileError", "Ready=True"), api.Degraded, ""}},
	"Bucket.s3.services.k8s.aws": {{"spec: {}", api.Progressing, "not reported"}, {status("ACK.Terminal=True"), api.Degraded, ""}},
	"Workflow.argoproj.io": {
		{"spec: {}", api.Progressing, ""}, {"status: {phase: Running, progress: 1/3}", api.Progressing, "1/3"},
		{"status: {phase: Error}", api.Degraded, ""}, {"status: {phase: Odd}", api.HealthUnknown, "Odd"},
	},
}

func TestCustomKinds(t *testing.T) { check(t, customKinds) }
