package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// TrackingMethod is how an object is tracked as an app's.
type TrackingMethod string

// The tracking methods. Under TrackBoth the annotation decides.
const (
	TrackAnnotation TrackingMethod = "annotation"
	TrackLabel      TrackingMethod = "label"
	TrackBoth       TrackingMethod = "annotation+label"
)

// Tracking says which annotation or label an app's objects carry.
type Tracking struct {
	Method         TrackingMethod
	LabelKey       string
	InstallationID string
}

// CompareOptions apply to every app's comparison.
type CompareOptions struct {
	// IgnoreStatus is "all", "crd" or "none".
	IgnoreStatus string
	// MaskAnnotations are the annotations of a Secret that are hidden like its data.
	MaskAnnotations []string
}

func (s *Snapshot) readConfig(cm configMap) {
	s.Poll = cm.duration("timeout.reconciliation", 2*time.Minute)
	s.PollJitter = cm.duration("timeout.reconciliation.jitter", time.Minute)
	s.KustomizeBuildOptions = cm.text("kustomize.buildOptions")
	off := func(key string) bool { return cm.text(key) != "" && cm.text(key) != "true" } // As in Argo CD, any other word is a no.
	s.HelmOff, s.KustomizeOff, s.JsonnetOff = off("helm.enable"), off("kustomize.enable"), off("jsonnet.enable")
	s.HelmValueSchemes = []string{"https", "http"}
	if schemes, ok := cm.data["helm.valuesFileSchemes"]; ok {
		s.HelmValueSchemes = splitList(schemes)
	}
	s.Impersonate = cm.flag("application.sync.impersonation.enabled", false, s.unsafe)
	s.ImpersonateOptional = !cm.flag("application.sync.impersonation.enforced", true, s.problem)
	s.exclusions, s.inclusions = s.readFilters(cm, "resource.exclusions"), s.readFilters(cm, "resource.inclusions")
	s.localEnabled = cm.flag("cluster.inClusterEnabled", true, s.unsafe)
	s.readTracking(cm)
	s.readCompareOptions(cm)
}

func (s *Snapshot) readTracking(cm configMap) {
	const methodKey, labelKey = "application.resourceTrackingMethod", "application.instanceLabelKey"
	s.Tracking = Tracking{
		Method:         cmp.Or(TrackingMethod(cm.text(methodKey)), TrackAnnotation),
		LabelKey:       cmp.Or(cm.text(labelKey), "app.kubernetes.io/instance"),
		InstallationID: cm.text("installationID"),
	}
	if !slices.Contains([]TrackingMethod{TrackAnnotation, TrackLabel, TrackBoth}, s.Tracking.Method) {
		s.unsafe(keyError(methodKey, fmt.Errorf("%q is not annotation, label or annotation+label", s.Tracking.Method)))
		s.Tracking.Method = TrackAnnotation
	}
	if len(validation.IsQualifiedName(s.Tracking.LabelKey)) > 0 {
		s.unsafe(keyError(labelKey, fmt.Errorf("%q is not a valid label key", s.Tracking.LabelKey)))
	}
}

func (s *Snapshot) readCompareOptions(cm configMap) {
	const key = "resource.compareoptions"
	var options struct {
		IgnoreStatus string `json:"ignoreResourceStatusField"`
	}
	cm.decode(key, &options, s.problem)
	switch options.IgnoreStatus {
	case "all", "crd", "none":
	case "off", "false": // YAML reads a bare off as false.
		options.IgnoreStatus = "none"
	case "":
		options.IgnoreStatus = "all"
	default:
		s.problem(keyError(key, fmt.Errorf("ignoreResourceStatusField is %q, not all, crd or none", options.IgnoreStatus)))
		options.IgnoreStatus = "all"
	}
	s.Compare = CompareOptions{
		IgnoreStatus:    options.IgnoreStatus,
		MaskAnnotations: splitList(cm.text("resource.sensitive.mask.annotations")),
	}
}

// configMap reads the keys of a ConfigMap. A value that cannot be read is reported, and gives the default.
type configMap struct {
	name     string
	data     map[string]string
	snapshot *Snapshot
}

func keyError(key string, err error) error { return configMap{name: ConfigName}.keyError(key, err) }

func (c configMap) keyError(key string, err error) error {
	return fmt.Errorf("%s in %s: %w", key, c.name, err)
}

func (c configMap) without(keys []string) configMap {
	c.data = maps.Clone(c.data)
	for _, key := range keys {
		delete(c.data, key)
	}
	return c
}

func (c configMap) text(key string) string { return strings.TrimSpace(c.data[key]) }

func (c configMap) flag(key string, fallback bool, report func(error)) bool {
	if c.text(key) == "" {
		return fallback
	}
	value, err := strconv.ParseBool(c.text(key))
	if err != nil {
		report(c.keyError(key, fmt.Errorf("%q is not true or false", c.text(key))))
		return fallback
	}
	return value
}

// longestDuration keeps sums of durations from overflowing.
const longestDuration = 100 * 365 * 24 * time.Hour

func (c configMap) duration(key string, fallback time.Duration) time.Duration {
	text := c.text(key)
	if text == "" {
		return fallback
	}
	factor := 1
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, factor = days+"h", 24
	} else if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 || value > longestDuration/time.Duration(factor) {
		c.snapshot.problem(keyError(key, fmt.Errorf("%q is not a duration such as 180s; using %s", c.text(key), fallback)))
		return fallback
	}
	return value * time.Duration(factor)
}

func (c configMap) decode(key string, into any, report func(error)) bool {
	err := decodeYAML(c.data[key], into)
	if err != nil {
		report(keyError(key, err))
	}
	return err == nil
}

// decodeStrict is decode for a rule, which a misspelt field would make cover more or less than it says.
func (c configMap) decodeStrict(key string, into any, report func(error)) bool {
	err := decodeStrictYAML(c.data[key], into)
	if err != nil {
		report(keyError(key, err))
	}
	return err == nil
}

func decodeStrictYAML(text string, into any) error {
	if err := decodeYAML(text, into, yaml.DisallowUnknownFields); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func decodeYAML(text string, into any, options ...yaml.JSONOpt) error {
	err := yaml.Unmarshal([]byte(text), into, options...)
	for errors.Unwrap(err) != nil { // The outer layers speak of a conversion to JSON that the user never asked for.
		err = errors.Unwrap(err)
	}
	return err
}

func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
