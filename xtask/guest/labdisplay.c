// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A display that behaves as real drivers do, one habit for each parameter.
 *
 * It is linked with vkms, whose calls of a few DRM functions are renamed to the lab_ functions
 * below. vkms keeps its planes, buffers and connector; the timing is all here.
 */

#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/prandom.h>

#include <drm/drm_atomic.h>
#include <drm/drm_atomic_helper.h>
#include <drm/drm_atomic_uapi.h>
#include <drm/drm_drv.h>
#include <drm/drm_modeset_helper_vtables.h>
#include <drm/drm_self_refresh_helper.h>
#include <drm/drm_vblank.h>

/* docs/lab.md describes each. */
static bool no_vblank, dead_vblank, dsb, event_first, tearing, seamless, self_refresh, inlined;
static unsigned int vrr, latch_us, delay_us, wake_us;
module_param(no_vblank, bool, 0444);
module_param(dead_vblank, bool, 0444);
module_param(dsb, bool, 0444);
module_param(event_first, bool, 0444);
module_param(tearing, bool, 0444);
module_param(seamless, bool, 0444);
module_param(self_refresh, bool, 0444);
module_param(inlined, bool, 0444);
module_param(vrr, uint, 0444);
module_param(latch_us, uint, 0644);
module_param(delay_us, uint, 0644);
module_param(wake_us, uint, 0644);

/* Without a flip for this long, the panel refreshes itself and has to be woken. */
#define DOZE_MS 100
/* No real pixel clock keeps exactly to its mode, and with no vblank nothing else tells. */
#define DRIFT_PER_MILLION 300

static struct {
	struct drm_crtc *crtc;
	struct hrtimer timer;
	struct kthread_worker *thread;
	struct kthread_work completion;
	struct drm_pending_vblank_event *completed;
	struct rnd_state random;
	bool interrupts;

	/* Guards the rest. */
	spinlock_t lock;
	bool on, variable;
	u64 period_ns;
	u32 refreshes;
	ktime_t refreshed_at, next_at, flushed_at;
	struct drm_pending_vblank_event *waiting;
} panel;

static struct drm_driver driver;
static struct drm_crtc_funcs crtc_funcs;
static struct drm_crtc_helper_funcs crtc_helpers;
static struct drm_mode_config_funcs device_funcs;
static struct drm_mode_config_helper_funcs device_helpers;
static const struct drm_mode_config_funcs *vkms_funcs;
static const struct drm_mode_config_helper_funcs *vkms_helpers;

int lab_drm_vblank_init(struct drm_device *device, unsigned int crtcs);
int lab_drm_dev_register(struct drm_device *device, unsigned long flags);
void lab_drm_dev_unregister(struct drm_device *device);
void lab_drm_fbdev_shmem_setup(struct drm_device *device, unsigned int depth);

static bool has_vblank(void)
{
	return !no_vblank && !dead_vblank;
}

static void send_event(struct drm_pending_vblank_event *event)
{
	guard(spinlock_irqsave)(&panel.crtc->dev->event_lock);
	drm_crtc_send_vblank_event(panel.crtc, event);
}

/* Mostly prompt, and now and then milliseconds behind. */
static void complete_in_thread(struct kthread_work *work)
{
	u32 most_us = prandom_u32_state(&panel.random) % 8 ? 400 : 4000;
	u32 lag_us = 50 + prandom_u32_state(&panel.random) % most_us;

	usleep_range(lag_us, lag_us);
	send_event(panel.completed);
}

static void schedule_refresh(ktime_t at)
{
	panel.next_at = at;
	hrtimer_start(&panel.timer, at, HRTIMER_MODE_ABS);
}

/* Returns the event of the frame that this refresh shows, if it is a new one. */
static struct drm_pending_vblank_event *scan_out(void)
{
	struct drm_pending_vblank_event *event = NULL;
	u64 wait_ns = panel.period_ns;

	WRITE_ONCE(panel.refreshed_at, panel.next_at);
	WRITE_ONCE(panel.refreshes, panel.refreshes + 1);
	if (ktime_us_delta(panel.refreshed_at, panel.flushed_at) >= READ_ONCE(latch_us))
		swap(event, panel.waiting);
	if (panel.variable && !panel.waiting)
		wait_ns = max_t(u64, wait_ns, NSEC_PER_SEC / vrr);
	schedule_refresh(ktime_add_ns(panel.refreshed_at, wait_ns));
	return event;
}

static enum hrtimer_restart refresh(struct hrtimer *timer)
{
	struct drm_pending_vblank_event *event = NULL;

	scoped_guard(spinlock_irqsave, &panel.lock)
	{
		if (!panel.on || ktime_before(ktime_get(), panel.next_at))
			return HRTIMER_NORESTART;
		event = scan_out();
	}
	if (event && no_vblank) {
		panel.completed = event;
		kthread_queue_work(panel.thread, &panel.completion);
		return HRTIMER_NORESTART;
	}
	if (event && (dsb || event_first)) {
		drm_crtc_accurate_vblank_count(panel.crtc);
		send_event(event);
	}
	if (READ_ONCE(panel.interrupts))
		drm_crtc_handle_vblank(panel.crtc);
	if (event && !dsb) {
		if (!event_first)
			send_event(event);
		drm_crtc_vblank_put(panel.crtc);
	}
	return HRTIMER_NORESTART;
}

static int enable_interrupts(struct drm_crtc *crtc)
{
	WRITE_ONCE(panel.interrupts, true);
	return 0;
}

static void disable_interrupts(struct drm_crtc *crtc)
{
	WRITE_ONCE(panel.interrupts, false);
}

static u32 count_refreshes(struct drm_crtc *crtc)
{
	return READ_ONCE(panel.refreshes);
}

static bool time_refresh(struct drm_crtc *crtc, int *error, ktime_t *time, bool in_interrupt)
{
	*time = READ_ONCE(panel.refreshed_at);
	return true;
}

static void load_timing(const struct drm_crtc_state *state)
{
	const struct drm_display_mode *mode = &state->adjusted_mode;
	u64 per_million = 1000000 + (no_vblank ? DRIFT_PER_MILLION : 0);

	panel.period_ns = div_u64(per_million * mode->htotal * mode->vtotal, mode->clock);
	panel.variable = vrr && state->vrr_enabled;
}

static void switch_on(struct drm_crtc *crtc, struct drm_atomic_state *state)
{
	scoped_guard(spinlock_irqsave, &panel.lock)
	{
		/* It stays on while it refreshes itself. */
		if (panel.on || dead_vblank)
			return;
		load_timing(crtc->state);
		panel.on = true;
		panel.refreshed_at = panel.flushed_at = ktime_get();
		schedule_refresh(ktime_add_ns(panel.refreshed_at, panel.period_ns));
	}
	if (has_vblank())
		drm_crtc_vblank_on(crtc);
}

static void switch_off(struct drm_crtc *crtc, struct drm_atomic_state *state)
{
	if (crtc->state->self_refresh_active)
		return;
	if (has_vblank())
		drm_crtc_vblank_off(crtc);
	scoped_guard(spinlock_irqsave, &panel.lock)
	{
		panel.on = false;
	}
	hrtimer_cancel(&panel.timer);
}

static void flush(struct drm_crtc *crtc, struct drm_atomic_state *state)
{
	struct drm_pending_vblank_event *event = crtc->state->event;
	bool needs_interrupt = has_vblank() && !dsb;

	crtc->state->event = NULL;
	if (!event)
		return;
	if (!panel.on || crtc->state->async_flip ||
	    (needs_interrupt && drm_crtc_vblank_get(crtc))) {
		send_event(event);
		return;
	}
	guard(spinlock_irqsave)(&panel.lock);
	load_timing(crtc->state);
	panel.waiting = event;
	panel.flushed_at = ktime_get();
	if (panel.variable)
		schedule_refresh(max(panel.flushed_at, panel.refreshed_at + (s64)panel.period_ns));
}

static int check_commit(struct drm_device *device, struct drm_atomic_state *state)
{
	int error = vkms_funcs->atomic_check(device, state);
	struct drm_crtc_state *old = drm_atomic_get_old_crtc_state(state, panel.crtc);
	struct drm_crtc_state *new = drm_atomic_get_new_crtc_state(state, panel.crtc);

	if (!error && seamless && new && old->active && new->active &&
	    drm_mode_match(&old->mode, &new->mode, DRM_MODE_MATCH_TIMINGS))
		new->mode_changed = false;
	return error;
}

static void finish_commit(struct drm_atomic_state *state)
{
	struct drm_crtc_state *old = drm_atomic_get_old_crtc_state(state, panel.crtc);
	bool dozes = self_refresh ? old && old->self_refresh_active
				  : ktime_ms_delta(ktime_get(), panel.flushed_at) >= DOZE_MS;
	unsigned int sleep_us = xchg(&delay_us, 0) + (dozes ? READ_ONCE(wake_us) : 0);

	if (sleep_us)
		usleep_range(sleep_us, sleep_us);
	vkms_helpers->atomic_commit_tail(state);
}

static int commit_flip(struct drm_atomic_state *state, struct drm_framebuffer *framebuffer,
		       struct drm_pending_vblank_event *event)
{
	struct drm_crtc_state *crtc = drm_atomic_get_crtc_state(state, panel.crtc);
	struct drm_plane_state *plane;

	if (IS_ERR(crtc))
		return PTR_ERR(crtc);
	plane = drm_atomic_get_plane_state(state, panel.crtc->primary);
	if (IS_ERR(plane))
		return PTR_ERR(plane);
	crtc->event = event;
	drm_atomic_set_fb_for_plane(plane, framebuffer);
	return drm_atomic_check_only(state) ?: drm_atomic_helper_commit(state->dev, state, true);
}

/* A legacy flip that never enters drm_atomic_nonblocking_commit. */
static int flip_inline(struct drm_crtc *crtc, struct drm_framebuffer *framebuffer,
		       struct drm_pending_vblank_event *event, u32 flags,
		       struct drm_modeset_acquire_ctx *locks)
{
	struct drm_atomic_state *state = drm_atomic_state_alloc(crtc->dev);
	int error;

	if (!state)
		return -ENOMEM;
	state->acquire_ctx = locks;
	error = commit_flip(state, framebuffer, event);
	drm_atomic_state_put(state);
	return error;
}

static void take_over(struct drm_device *device, struct drm_crtc *crtc)
{
	driver = *device->driver;
	driver.name = no_vblank ? "nvidia-drm" : dead_vblank ? "evdi" : dsb ? "i915" : "labdisplay";
	device->driver = &driver;

	crtc_funcs = *crtc->funcs;
	crtc_funcs.enable_vblank = enable_interrupts;
	crtc_funcs.disable_vblank = disable_interrupts;
	crtc_funcs.get_vblank_counter = count_refreshes;
	crtc_funcs.get_vblank_timestamp = time_refresh;
	if (inlined)
		crtc_funcs.page_flip = flip_inline;
	crtc->funcs = &crtc_funcs;

	crtc_helpers = *crtc->helper_private;
	crtc_helpers.atomic_begin = NULL;
	crtc_helpers.atomic_flush = flush;
	crtc_helpers.atomic_enable = switch_on;
	crtc_helpers.atomic_disable = switch_off;
	crtc->helper_private = &crtc_helpers;

	vkms_funcs = device->mode_config.funcs;
	device_funcs = *vkms_funcs;
	device_funcs.atomic_check = check_commit;
	device->mode_config.funcs = &device_funcs;

	vkms_helpers = device->mode_config.helper_private;
	device_helpers = *vkms_helpers;
	device_helpers.atomic_commit_tail = finish_commit;
	device->mode_config.helper_private = &device_helpers;
}

int lab_drm_vblank_init(struct drm_device *device, unsigned int crtcs)
{
	device->max_vblank_count = U32_MAX;
	/* As Intel's, whose panels doze. */
	device->vblank_disable_immediate = dsb || (wake_us && !self_refresh);
	return no_vblank ? 0 : drm_vblank_init(device, crtcs);
}

int lab_drm_dev_register(struct drm_device *device, unsigned long flags)
{
	struct drm_mode_config *config = &device->mode_config;
	struct drm_connector *connector =
		list_first_entry(&config->connector_list, struct drm_connector, head);
	int error = 0;

	panel.crtc = list_first_entry(&config->crtc_list, struct drm_crtc, head);
	spin_lock_init(&panel.lock);
	prandom_seed_state(&panel.random, 1);
	hrtimer_init(&panel.timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	panel.timer.function = refresh;
	take_over(device, panel.crtc);
	config->async_page_flip = tearing;
	connector->state->self_refresh_aware = self_refresh;
	if (vrr) {
		error = drm_connector_attach_vrr_capable_property(connector);
		drm_connector_set_vrr_capable_property(connector, true);
	}
	if (!error && self_refresh)
		error = drm_self_refresh_helper_init(panel.crtc);
	if (error)
		return error;

	kthread_init_work(&panel.completion, complete_in_thread);
	panel.thread = kthread_create_worker(0, "flip-events");
	if (IS_ERR(panel.thread))
		return PTR_ERR(panel.thread);
	error = drm_dev_register(device, flags);
	if (error)
		kthread_destroy_worker(panel.thread);
	return error;
}

void lab_drm_dev_unregister(struct drm_device *device)
{
	drm_dev_unregister(device);
	drm_atomic_helper_shutdown(device);
	drm_self_refresh_helper_cleanup(panel.crtc);
	kthread_destroy_worker(panel.thread);
}

/* With no console, every commit is a workload's. */
void lab_drm_fbdev_shmem_setup(struct drm_device *device, unsigned int depth)
{
}
