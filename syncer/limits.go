package syncer

import (
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
)

// DefaultLimits returns what a zero field of the limits stands for, so that flags can show it.
func DefaultLimits() (SourceLimits, RenderLimits) {
	fetch := SourceLimits{
		DownloadBytes: source.DefaultDownloadBytes, UnpackedBytes: source.DefaultUnpackedBytes,
		Files: source.DefaultFiles, Silence: source.DefaultSilence,
	}
	return fetch, RenderLimits{
		Workers: render.DefaultWorkers(), Timeout: render.DefaultTimeout,
		MemoryBytes: render.DefaultMemoryBytes, ManifestBytes: render.DefaultManifestBytes,
	}
}
