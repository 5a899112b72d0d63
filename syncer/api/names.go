package api

// The cluster that Headway was started against, and the project of an app that names none.
const (
	LocalServer    = "https://kubernetes.default.svc"
	LocalName      = "in-cluster"
	DefaultProject = "default"
)

// Argo CD's annotations on an Application.
const (
	AnnotationRefresh          = "argocd.argoproj.io/refresh"
	AnnotationRefreshTimestamp = "argocd.argoproj.io/refresh-timestamp"
	AnnotationGeneratePaths    = "argocd.argoproj.io/manifest-generate-paths"
	AnnotationDeletionApproved = "argocd.argoproj.io/deletion-approved"
	AnnotationSkipReconcile    = "argocd.argoproj.io/skip-reconcile"
)

// Argo CD's annotations on a managed object.
const (
	AnnotationHook              = "argocd.argoproj.io/hook"
	AnnotationHookDeletePolicy  = "argocd.argoproj.io/hook-delete-policy"
	AnnotationSyncWave          = "argocd.argoproj.io/sync-wave"
	AnnotationSyncOptions       = "argocd.argoproj.io/sync-options"
	AnnotationCompareOptions    = "argocd.argoproj.io/compare-options"
	AnnotationTrackingID        = "argocd.argoproj.io/tracking-id"
	AnnotationInstallationID    = "argocd.argoproj.io/installation-id"
	AnnotationIgnoreHealthcheck = "argocd.argoproj.io/ignore-healthcheck"
)

// Headway's own annotations.
const (
	// AnnotationTimeout is a duration, on an app or one of its objects. "0" is never.
	AnnotationTimeout = "headway/timeout"
	// AnnotationPreflight set to "false" defers an object's check until its wave.
	AnnotationPreflight = "headway/preflight"
	// AnnotationDependsOn lists the apps that must be Synced and Healthy first.
	AnnotationDependsOn = "headway/depends-on"
	// AnnotationManaged, with AnnotationSkipReconcile, hands an app from Argo CD to Headway.
	AnnotationManaged = "headway/managed"
	// AnnotationPaused holds auto-sync until it is removed. Its value is who paused it.
	AnnotationPaused = "headway/paused"
	// AnnotationRolledBack holds auto-sync while the app's manifests are those that it was rolled back from.
	AnnotationRolledBack = "headway/rolled-back-from"
	// AnnotationTakeover holds auto-sync while the app's manifests are those that Argo CD showed as Synced.
	AnnotationTakeover = "headway/taken-over-at"
	// AnnotationDeletion carries a person's choices to a deletion, so that they survive a restart.
	AnnotationDeletion = "headway/deletion"
	// AnnotationEditedBy names who saved the sources and the destination, until a sync has taken them up.
	AnnotationEditedBy = "headway/edited-by"
	// AnnotationOperationState holds what Argo CD's schema has no field for, of the requested and the last operation.
	AnnotationOperationState = "headway/operation-state"
	// AnnotationOnlyListedSources, on a project, refuses even a public address that a render reaches and sourceRepos does not list.
	AnnotationOnlyListedSources = "headway/only-listed-sources"
	// AnnotationAutoRollback is how long a new release may have a fault before the app goes back to the last healthy one.
	AnnotationAutoRollback = "headway/auto-rollback"
	// AnnotationReleaseHealth holds which release that is, and since when the present one has had a fault.
	AnnotationReleaseHealth = "headway/release-health"
	// AnnotationNotified holds what has been sent that Argo CD's notifications controller would not know of.
	AnnotationNotified = "headway/notified"
)

// Finalizers on an Application. The first also has the forms /foreground and
// /background, and the others the form /cleanup.
const (
	FinalizerResources  = "resources-finalizer.argocd.argoproj.io"
	FinalizerPreDelete  = "pre-delete-finalizer.argocd.argoproj.io"
	FinalizerPostDelete = "post-delete-finalizer.argocd.argoproj.io"
)

// FinalizerHook keeps a hook until its result has been saved.
const FinalizerHook = "argocd.argoproj.io/hook-finalizer"
