package health

import (
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
)

// metricsGrace is how long an autoscaler may be without metrics. New pods have none until they have been scraped twice.
const metricsGrace = 5 * time.Minute

var autoscalerKind = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}

// The reasons of an autoscaler's conditions that Argo CD takes for a failure.
var (
	scalingFailures = []string{"FailedGetScale", "FailedUpdateScale", "InvalidSelector"}
	metricFailures  = []string{
		"FailedGetResourceMetric", "FailedGetObjectMetric", "FailedGetPodsMetric", "FailedGetExternalMetric", "FailedComputeMetricsReplicas",
	}
)

func autoscaler(obj fields, now time.Time) Result {
	status := obj.at("status")
	// Version v1 of the kind keeps its conditions in an annotation.
	var conditions []any
	if json.Unmarshal([]byte(obj.annotation("autoscaling.alpha.kubernetes.io/conditions")), &conditions) == nil {
		status = fields{"conditions": conditions}
	}
	able, active := status.ownCondition("AbleToScale"), status.ownCondition("ScalingActive")
	result := Result{Gates: true}
	switch {
	case slices.Contains(scalingFailures, able.reason):
		result.verdict = able.as(api.Degraded)
	case slices.Contains(scalingFailures, active.reason):
		result.verdict = active.as(api.Degraded)
	case slices.Contains(metricFailures, active.reason):
		result.verdict = active.as(api.Degraded)
		since := slices.MaxFunc([]time.Time{parseTime(obj.text("metadata", "creationTimestamp")), parseTime(active.changedAt)}, time.Time.Compare)
		// A cluster whose clock is far ahead must not stretch the grace.
		if deadline := since.Add(metricsGrace); now.Sub(since).Abs() < metricsGrace {
			result.verdict = progressing("has no metrics yet, and is Degraded if none come by %s: %s", deadline.UTC().Format(time.RFC3339), active)
			result.Expires = deadline
		}
	case able.isTrue() || status.ownCondition("ScalingLimited").isTrue():
		result.verdict = healthy("%d replicas, %d wanted", obj.number("status", "currentReplicas"), obj.number("status", "desiredReplicas"))
	default:
		result.verdict = progressing("has not read its target's scale yet")
	}
	return result
}

// parseTime gives the zero time for what is no timestamp.
func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text)
	return parsed
}
