// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Faults that only the kernel can have. Each begins when a length in
 * milliseconds is written to its parameter, and happens on the writer's CPU.
 */
#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/version.h>

#include <drm/drm_connector.h>
#include <drm/drm_device.h>
#include <drm/drm_file.h>
#include <drm/drm_modeset_lock.h>

static unsigned int length_ms;
static int irq;
module_param(irq, int, 0444);

static void spin_softly(struct tasklet_struct *tasklet)
{
	mdelay(length_ms);
}

static DECLARE_TASKLET(soft_spin, spin_softly);

static irqreturn_t spin_hard(int number, void *data)
{
	mdelay(length_ms);
	return IRQ_HANDLED;
}

static void raise_soft(struct irq_work *work)
{
	tasklet_schedule(&soft_spin);
}

static void raise_hard(struct irq_work *work)
{
	generic_handle_irq(irq);
}

static DEFINE_IRQ_WORK(soft_interrupt, raise_soft);
static DEFINE_IRQ_WORK(hard_interrupt, raise_hard);

static int interrupt(const char *text, const struct kernel_param *parameter)
{
	int error = kstrtouint(text, 10, &length_ms);

	if (!error)
		irq_work_queue(parameter->arg);
	return error;
}

static const struct kernel_param_ops interrupt_ops = { .set = interrupt };
module_param_cb(soft_interrupt, &interrupt_ops, &soft_interrupt, 0200);
module_param_cb(hard_interrupt, &interrupt_ops, &hard_interrupt, 0200);

static struct hrtimer storm;
static ktime_t storm_end;

/* Too brief to keep a tick waiting for long. The guest's timer is an interrupt like any device's. */
static enum hrtimer_restart spin_briefly(struct hrtimer *timer)
{
	udelay(30);
	hrtimer_forward_now(timer, 40 * NSEC_PER_USEC);
	return ktime_before(ktime_get(), storm_end) ? HRTIMER_RESTART : HRTIMER_NORESTART;
}

/* The card that is the writer's standard input, and so stays open. */
static struct drm_device *writers_card(void)
{
	struct drm_device *device = NULL;
	struct file *card = fget(0);

	if (!card)
		return NULL;
	if (imajor(file_inode(card)) == 226)
		device = ((struct drm_file *)card->private_data)->minor->dev;
	fput(card);
	return device;
}

static int begin(const char *text, const struct kernel_param *parameter)
{
	return kstrtouint(text, 10, &length_ms) ?: ((int (*)(void))parameter->arg)();
}

static const struct kernel_param_ops fault_ops = { .set = begin };
#define FAULT(name) module_param_cb(name, &fault_ops, name, 0200)

static int interrupt_storm(void)
{
	storm_end = ktime_add_ms(ktime_get(), length_ms);
	hrtimer_start(&storm, 0, HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}
FAULT(interrupt_storm);

static int lock_display(void)
{
	struct drm_device *device = writers_card();

	if (!device)
		return -ENOTTY;
	drm_modeset_lock_all(device);
	msleep(length_ms);
	drm_modeset_unlock_all(device);
	return 0;
}
FAULT(lock_display);

static struct drm_connector_funcs slow_connector;
static const struct drm_connector_funcs *own_connector;
static unsigned int probe_ms;

static int probe_slowly(struct drm_connector *connector, u32 width, u32 height)
{
	msleep(probe_ms);
	return own_connector->fill_modes(connector, width, height);
}

/* Every later probe of the card's first connector takes this long. */
static int slow_probes(void)
{
	struct drm_device *device = writers_card();
	struct drm_connector *connector;

	if (!device || own_connector)
		return -ENOTTY;
	connector = list_first_entry(&device->mode_config.connector_list,
				     struct drm_connector, head);
	probe_ms = length_ms;
	own_connector = connector->funcs;
	slow_connector = *own_connector;
	slow_connector.fill_modes = probe_slowly;
	connector->funcs = &slow_connector;
	return 0;
}
FAULT(slow_probes);

static int interrupts_off(void)
{
	local_irq_disable();
	mdelay(length_ms);
	local_irq_enable();
	return 0;
}
FAULT(interrupts_off);

static void scan_slowly(struct work_struct *work)
{
	mdelay(length_ms);
	barrier();
}

static DECLARE_WORK(scan, scan_slowly);

static int busy_worker(void)
{
	queue_work(system_highpri_wq, &scan);
	return 0;
}
FAULT(busy_worker);

static struct task_struct *injector;

static int keep_idle(void *unused)
{
	sched_set_fifo(current);
	while (!kthread_should_stop()) {
		set_current_state(TASK_INTERRUPTIBLE);
		schedule();
		play_idle_precise(length_ms * NSEC_PER_MSEC, U64_MAX);
	}
	return 0;
}

static int inject_idle(void)
{
	wake_up_process(injector);
	return 0;
}
FAULT(inject_idle);

/* The address of a variable that each CPU has, and that is not exported. */
static unsigned long per_cpu_variable(const char *name)
{
	struct kprobe probe = { .symbol_name = "kallsyms_lookup_name" };
	unsigned long (*look_up)(const char *name);

	if (register_kprobe(&probe))
		return 0;
	look_up = (void *)probe.addr;
	unregister_kprobe(&probe);
	return look_up(name);
}

static unsigned long cycle_counts, run_queues;
/* Of rq.prev_steal_time, which only BTF has. */
static unsigned int steal_offset;
module_param(steal_offset, uint, 0644);

static u64 *own_word(unsigned long variable, unsigned int offset)
{
	return raw_cpu_ptr((u64 __percpu *)(variable + offset));
}

/* Here the number is a percentage. QEMU counts no cycles, so nothing else writes these. */
static int cpu_speed(void)
{
	*own_word(cycle_counts, 16) = length_ms * 10000;
	*own_word(cycle_counts, 24) = 100 * 10000;
	return 0;
}
FAULT(cpu_speed);

static struct hrtimer absence;
static bool is_stolen, is_back;

/* No handler's tracepoint shows an irq_work, as it would the timer's own interrupt. */
static void stay_away(struct irq_work *work)
{
	mdelay(length_ms);
	is_back = true;
	if (is_stolen)
		hrtimer_start(&absence, ms_to_ktime(1), HRTIMER_MODE_REL_PINNED_HARD);
}

static struct irq_work departure = IRQ_WORK_INIT_HARD(stay_away);

/* The steal is counted after the next tick's probe has run, as the kernel's is. */
static enum hrtimer_restart take_cpu(struct hrtimer *timer)
{
	if (is_back)
		*own_word(run_queues, steal_offset) += length_ms * NSEC_PER_MSEC;
	else
		irq_work_queue(&departure);
	return HRTIMER_NORESTART;
}

/* It begins in a millisecond, when the writer is back in its own code. */
static int leave_linux(bool by_hypervisor)
{
	is_stolen = by_hypervisor;
	is_back = false;
	hrtimer_start(&absence, ms_to_ktime(1), HRTIMER_MODE_REL_PINNED_HARD);
	return 0;
}

static int firmware(void)
{
	return leave_linux(false);
}
FAULT(firmware);

static int steal(void)
{
	return steal_offset ? leave_linux(true) : -EINVAL;
}
FAULT(steal);

/* /dev/labfaults is a slow sensor, and each page of it takes as long as a split lock's penalty. */
static ssize_t read_sensor(struct file *file, char __user *into, size_t room, loff_t *place)
{
	msleep(60);
	return 0;
}

static vm_fault_t fault_slowly(struct vm_fault *fault)
{
	msleep_interruptible(10);
	fault->page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	return fault->page ? 0 : VM_FAULT_OOM;
}

static const struct vm_operations_struct slow_pages = { .fault = fault_slowly };

static int map_sensor(struct file *file, struct vm_area_struct *area)
{
	area->vm_ops = &slow_pages;
	return 0;
}

static const struct file_operations sensor_ops = { .read = read_sensor, .mmap = map_sensor };
static struct miscdevice sensor = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "labfaults",
	.fops = &sensor_ops,
};

static void __init prepare_timer(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *))
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 13, 0)
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer->function = function;
#endif
}

static int __init prepare_machine_faults(void)
{
	cycle_counts = per_cpu_variable("cpu_samples");
	run_queues = per_cpu_variable("runqueues");
	prepare_timer(&absence, take_cpu);
	prepare_timer(&storm, spin_briefly);
	injector = kthread_create(keep_idle, NULL, "idle_inject/0");
	if (IS_ERR(injector))
		return PTR_ERR(injector);
	kthread_bind(injector, 0);
	wake_up_process(injector);
	return misc_register(&sensor);
}

/* There is no exit function: the module lasts as long as the guest. */
static int __init labfaults_init(void)
{
	irq = irq_alloc_desc(0);
	if (irq < 0)
		return irq;
	irq_set_chip_and_handler(irq, &dummy_irq_chip, handle_simple_irq);
	irq_clear_status_flags(irq, IRQ_NOREQUEST);
	return request_irq(irq, spin_hard, 0, "labfaults", NULL) ?: prepare_machine_faults();
}
module_init(labfaults_init);

MODULE_DESCRIPTION("Faults of the kernel and the machine, for the frametrace lab");
MODULE_LICENSE("Dual MIT/GPL");
