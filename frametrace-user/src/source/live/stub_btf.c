// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Never linked or loaded: its debug information describes the types that the probes read. */

#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/dma-buf.h>
#include <linux/dma-fence-array.h>
#include <linux/dma-fence-chain.h>
#include <linux/dma-resv.h>
#include <linux/input.h>
#include <linux/sched/signal.h>
#include <linux/xarray.h>
#include <net/af_unix.h>
#include <net/scm.h>

#include <drm/drm_atomic.h>
#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_framebuffer.h>
#include <drm/drm_gem.h>
#include <drm/drm_modeset_helper_vtables.h>
#include <drm/drm_syncobj.h>
#include <drm/drm_vblank.h>
#include <drm/gpu_scheduler.h>

/* No header has this one. It has had this shape since Linux 5.19. */
struct dma_resv_list {
	struct rcu_head head;
	u32 num_fences;
	u32 capacity;
	void *table[];
};

/* This one left the headers in Linux 6.15. */
#ifndef UNIXCB
struct unix_skb_parms {
	void *pid;
	u32 ids[2];
	void *fp;
#ifdef CONFIG_SECURITY_NETWORK
	u32 label;
#endif
	u32 consumed;
};
#endif
