package metrics

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

func series(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Argo CD's series keep its names and labels, so that existing alerts and dashboards go on working.
var (
	appInfo = series("argocd_app_info", "An app and its state.",
		"namespace", "name", "project", "autosync_enabled", "repo", "dest_server", "dest_namespace", "sync_status", "health_status", "operation")
	appSyncs    = series("argocd_app_sync_total", "Finished syncs.", "namespace", "name", "project", "dest_server", "phase", "dry_run")
	appRequests = series("argocd_app_k8s_request_total", "Requests to Kubernetes for an app.",
		"namespace", "name", "project", "server", "response_code", "verb", "resource_kind", "resource_namespace", "dry_run")
	appSyncTime      = series("argocd_app_sync_duration_seconds_total", "Seconds that finished syncs took.", "namespace", "name", "project", "dest_server")
	appCondition     = series("argocd_app_condition", "How many conditions of a type an app has.", "namespace", "name", "project", "condition")
	appOrphans       = series("argocd_app_orphaned_resources_count", "Objects in an app's namespace that no app tracks.", "namespace", "name", "project")
	setApps          = series("argocd_appset_owned_applications", "Apps that an ApplicationSet owns.", "namespace", "name")
	clusterAge       = series("argocd_cluster_cache_age_seconds", "Seconds since a cluster last answered.", "server")
	serverInfo       = series("argocd_info", "The version of Argo CD's API that is served.", "version")
	setInfo          = series("argocd_appset_info", "An ApplicationSet and its state.", "namespace", "name", "resource_update_status")
	clusterInfo      = series("argocd_cluster_info", "A cluster.", "server", "k8s_version", "name")
	clusterConnected = series("argocd_cluster_connection_status", "1 while a cluster answers.", "server", "k8s_version")
	clusterObjects   = series("argocd_cluster_api_resource_objects", "Objects held from a cluster's watches.", "server")
	clusterKinds     = series("argocd_cluster_api_resources", "Kinds that a cluster serves.", "server")
	clusterEvents    = series("argocd_cluster_events_total", "Watch events.", "server", "group", "kind")

	appTrouble    = series("headway_app_trouble", "1 for an app that needs attention, by the code of its cause.", "namespace", "name", "project", "cause")
	appCompareAge = series("headway_app_comparison_age_seconds", "Seconds since an app was last compared whole.", "namespace", "name", "project")
	oldestWait    = series("headway_oldest_wait_seconds", "Age of the oldest wait of any running operation.")
	stalled       = series("headway_stalled_operations", "Running operations that show no progress.")
	oldestWork    = series("headway_oldest_queued_work_seconds", "Age of the oldest queued sync, or comparison, render or status write that has not ended.")
	watchUp       = series("headway_watch_up", "1 while a watch works.", "server", "group", "kind", "namespace")
	repositoryUp  = series("headway_repository_up", "1 while a repository answers.", "repo")
	partUp        = series("headway_part_up", "1 while a part of Headway, such as the history, works.", "part")
	writer        = series("headway_writer", "1 while this process holds the Lease.")
	renders       = series("headway_renders_total", "Renders that were run, and not answered from the cache.")
)

// Describe leaves the collector unchecked, as its series come and go with apps and clusters.
func (m *Metrics) Describe(chan<- *prometheus.Desc) {}

type scrape chan<- prometheus.Metric

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels)
}

func (s scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s.send(desc, prometheus.CounterValue, float64(value), labels)
}

func (s scrape) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

var notInLabelName = regexp.MustCompile(`\W`)

// labels sends a series whose labels are those that identify an object, and then all of its own.
func (s scrape) labels(name string, identity, own map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(own)) {
		identity["label_"+notInLabelName.ReplaceAllString(key, "_")] = own[key]
	}
	s.gauge(prometheus.NewDesc(name, "The Kubernetes labels of an object.", nil, identity), 1)
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Collect reads the present state.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	s, e := scrape(out), m.state
	system := e.System()
	var oldest time.Duration
	var stalls float64
	for _, shown := range e.Apps() {
		m.collectApp(s, shown, system.StartedAt)
		if op := shown.Operation; op.Running() && op.Wait != nil {
			oldest, stalls = max(oldest, time.Since(op.Wait.Since)), stalls+one(op.Wait.Stalled)
		}
	}
	for _, set := range e.Sets() {
		s.gauge(setInfo, 1, set.Object.Namespace, set.Object.Name, cmp.Or(set.Object.Status.Condition(api.ResourcesUpToDate).Reason, "Unknown"))
		s.gauge(setApps, float64(max(set.Object.Status.ResourcesCount, int64(len(set.Object.Status.Resources)))), set.Object.Namespace, set.Object.Name)
		s.labels("argocd_appset_labels", map[string]string{"namespace": set.Object.Namespace, "name": set.Object.Name}, set.Object.Labels)
	}
	for _, cluster := range slices.CompactFunc(slices.SortedFunc(slices.Values(e.ConfiguredClusters()), byServer), func(a, b api.Cluster) bool { return a.Server == b.Server }) {
		s.labels("argocd_cluster_labels", map[string]string{"server": cluster.Server, "name": cluster.Name}, cluster.Labels)
	}
	s.gauge(serverInfo, 1, api.ArgoCDVersion)
	s.gauge(oldestWait, oldest.Seconds())
	s.gauge(stalled, stalls)
	s.gauge(writer, one(m.leased() == nil))
	s.system(system)
}

func byServer(a, b api.Cluster) int { return cmp.Compare(a.Server, b.Server) }

func (m *Metrics) collectApp(s scrape, shown *model.App, startedAt time.Time) {
	obj := shown.Object
	with := func(more ...string) []string {
		return append([]string{obj.Namespace, obj.Name, obj.Spec.ProjectName()}, more...)
	}
	repo, operation := "", ""
	if sources := obj.Spec.AllSources(); len(sources) > 0 {
		repo = settings.NormalizeURL(api.Redact(sources[0].RepoURL))
	}
	if shown.Deleting() {
		operation = "delete"
	} else if obj.Operation != nil {
		operation = "sync"
	}
	s.gauge(appInfo, 1, with(strconv.FormatBool(obj.Spec.AutoSync() != nil), repo, shown.Server, obj.Spec.Destination.Namespace,
		string(obj.Status.Sync.Status), string(obj.Status.Health.Status), operation)...)
	compared := shown.ComparedAt
	if compared.IsZero() {
		compared = slices.MaxFunc([]time.Time{startedAt, obj.CreationTimestamp.Time}, time.Time.Compare)
	}
	s.gauge(appCompareAge, time.Since(compared).Seconds(), with()...)
	if trouble := shown.Trouble; trouble != nil {
		code := ""
		if trouble.Cause != nil {
			code = trouble.Cause.Code
		}
		s.gauge(appTrouble, 1, with(code)...)
	}
	s.labels("argocd_app_labels", map[string]string{"namespace": obj.Namespace, "name": obj.Name, "project": obj.Spec.ProjectName()}, obj.Labels)
	s.gauge(appOrphans, float64(shown.Orphans), with()...)
	conditions := map[api.ConditionType]float64{}
	for _, condition := range obj.Status.Conditions {
		conditions[condition.Type]++
	}
	for kind, count := range conditions {
		s.gauge(appCondition, count, with(string(kind))...)
	}
	counts := m.counts(shown.ID)
	if len(counts.syncs) > 0 {
		s.send(appSyncTime, prometheus.CounterValue, counts.syncTime.Seconds(), with(shown.Server))
	}
	for outcome, count := range counts.syncs {
		s.counter(appSyncs, count, with(shown.Server, string(outcome.phase), strconv.FormatBool(outcome.dryRun))...)
	}
	for req, count := range counts.requests {
		s.counter(appRequests, count, with(shown.Server, strconv.Itoa(req.Code), req.Verb, req.Kind, req.Namespace, strconv.FormatBool(req.DryRun))...)
	}
}

func (s scrape) system(system *model.System) {
	var oldest time.Duration
	for _, work := range system.Work {
		if work.Queued || !work.Deadline.IsZero() { // An operation has none here: its waits are measured on their own.
			oldest = max(oldest, time.Since(work.Since))
		}
	}
	s.gauge(oldestWork, oldest.Seconds())
	s.counter(renders, system.Renders.Renders)
	for _, part := range system.Parts {
		s.gauge(partUp, one(part.Error == ""), part.Name)
	}
	// Two projects may each have their own Secret for one address.
	seen := map[string]bool{}
	for _, repo := range system.Repositories {
		if !seen[repo.URL] {
			s.gauge(repositoryUp, one(repo.Error == ""), repo.URL)
		}
		seen[repo.URL] = true
	}
	clear(seen)
	for _, cluster := range system.Clusters {
		if !seen[cluster.Server] {
			s.cluster(cluster)
		}
		seen[cluster.Server] = true
	}
}

func (s scrape) cluster(cluster model.Cluster) {
	s.gauge(clusterInfo, 1, cluster.Server, cluster.Version, cluster.Name)
	s.gauge(clusterConnected, one(cluster.Error == "" && !cluster.LastSuccess.IsZero()), cluster.Server, cluster.Version)
	s.gauge(clusterKinds, float64(cluster.Kinds), cluster.Server)
	if !cluster.LastSuccess.IsZero() {
		s.gauge(clusterAge, time.Since(cluster.LastSuccess).Seconds(), cluster.Server)
	}
	objects, events := 0, map[model.Ref]uint64{}
	for _, watch := range cluster.Watches {
		objects += watch.Objects
		events[model.Ref{Group: watch.Group, Kind: watch.Kind}] += watch.Events
		s.gauge(watchUp, one(watch.Error == ""), cluster.Server, watch.Group, watch.Kind, watch.Namespace)
	}
	s.gauge(clusterObjects, float64(objects), cluster.Server)
	for kind, count := range events {
		s.counter(clusterEvents, count, cluster.Server, kind.Group, kind.Kind)
	}
}
