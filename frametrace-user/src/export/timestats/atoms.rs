//! TimeStats as the protobuf atoms that statsd pulls.

use frametrace_proto::timestats::{FrameRateVote, GlobalAtom, GlobalAtoms, LayerAtom, LayerAtoms};
use prost::Message;

use super::{Layer, Slice, TimeStats};
use crate::export::android;

impl TimeStats {
    /// One atom for each slice, covering the time since the last such pull.
    pub fn pull_global(&mut self) -> Vec<u8> {
        let global = std::mem::take(&mut self.global);
        let most = self.most_buckets.unwrap_or(usize::MAX);
        let atoms = global.slices.iter().map(|(slice, stats)| {
            let jank = &stats.jank;
            GlobalAtom {
                display_refresh_rate_bucket: slice.refresh_rate,
                render_rate_bucket: slice.render_rate,
                total_frames: Some(global.frames),
                missed_frames: global.missed_frames,
                client_composition_frames: global.composed_frames,
                display_on_millis: Some((global.display_on_ns / 1_000_000).cast_signed()),
                animation_millis: Some(global.present_to_present.total_ms()),
                event_connection_count: Some(global.connections.len() as i32).filter(|&n| n > 0),
                frame_duration: global.frame_duration.to_wire(most),
                render_engine_timing: global.render_engine_timing.to_wire(most),
                total_timeline_frames: jank.known(jank.timeline),
                total_janky_frames: jank.known(jank.janky),
                total_janky_frames_with_long_cpu: jank.known(jank.long_cpu),
                total_janky_frames_with_long_gpu: jank.known(jank.long_gpu),
                total_janky_frames_sf_unattributed: jank.known(jank.display),
                total_janky_frames_app_unattributed: jank.known(jank.app),
                total_janky_frames_sf_scheduling: jank.known(jank.scheduling),
                total_jank_frames_sf_prediction_error: jank.known(jank.prediction_error),
                total_jank_frames_app_buffer_stuffing: jank.known(jank.stuffing),
                sf_deadline_misses: stats.deadline_misses.to_wire(most),
                sf_prediction_errors: stats.prediction_errors.to_wire(most),
            }
        });
        let atom = atoms.collect();
        GlobalAtoms { atom }.encode_to_vec()
    }

    /// One atom for each layer in each slice, covering the time since the last such pull.
    pub fn pull_layers(&mut self) -> Vec<u8> {
        let most = self.most_buckets.unwrap_or(usize::MAX);
        let layers = self.ranked_layers().into_iter();
        let atom = layers
            .map(|(slice, layer)| layer_atom(slice, layer, most))
            .collect();
        self.layers.clear();
        LayerAtoms { atom }.encode_to_vec()
    }
}

fn layer_atom(slice: Slice, layer: &Layer, most_buckets: usize) -> LayerAtom {
    let jank = &layer.jank;
    LayerAtom {
        uid: layer.process.uid.map(u32::cast_signed),
        display_refresh_rate_bucket: slice.refresh_rate,
        render_rate_bucket: slice.render_rate,
        layer_name: Some(android::layer_name(&layer.process)),
        total_frames: Some(layer.frames),
        dropped_frames: Some(layer.dropped_frames),
        present_to_present: layer.present_to_present.to_wire(most_buckets),
        post_to_present: layer.post_to_present.to_wire(most_buckets),
        acquire_to_present: layer.acquire_to_present.to_wire(most_buckets),
        latch_to_present: layer.latch_to_present.to_wire(most_buckets),
        // As on Android, a frame that asks for no time is desired when it is posted.
        desired_to_present: layer.post_to_present.to_wire(most_buckets),
        post_to_acquire: layer.post_to_acquire.to_wire(most_buckets),
        late_acquire_frames: layer.late_acquires,
        total_timeline_frames: jank.known(jank.timeline),
        total_janky_frames: jank.known(jank.janky),
        total_janky_frames_with_long_cpu: jank.known(jank.long_cpu),
        total_janky_frames_with_long_gpu: jank.known(jank.long_gpu),
        total_janky_frames_sf_unattributed: jank.known(jank.display),
        total_janky_frames_app_unattributed: jank.known(jank.app),
        total_janky_frames_sf_scheduling: jank.known(jank.scheduling),
        total_jank_frames_sf_prediction_error: jank.known(jank.prediction_error),
        total_jank_frames_app_buffer_stuffing: jank.known(jank.stuffing),
        set_frame_rate_vote: layer.vote_fps.map(|fps| FrameRateVote {
            frame_rate: Some(fps as f32),
        }),
        app_deadline_misses: layer.deadline_misses.to_wire(most_buckets),
    }
}
