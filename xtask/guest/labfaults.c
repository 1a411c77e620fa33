// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Faults that only the kernel can have. Each begins when a length in
 * milliseconds is written to its parameter, and happens on the writer's CPU.
 */
#include <linux/delay.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/module.h>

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

/* Sleeps with the locks of the card that is the writer's standard input. */
static int lock_display(const char *text, const struct kernel_param *parameter)
{
	struct drm_device *device;
	struct file *card;
	int error = kstrtouint(text, 10, &length_ms);

	if (error)
		return error;
	card = fget(0);
	if (!card)
		return -EBADF;
	if (imajor(file_inode(card)) != 226) {
		fput(card);
		return -ENOTTY;
	}
	device = ((struct drm_file *)card->private_data)->minor->dev;
	drm_modeset_lock_all(device);
	msleep(length_ms);
	drm_modeset_unlock_all(device);
	fput(card);
	return 0;
}

static const struct kernel_param_ops lock_ops = { .set = lock_display };
module_param_cb(lock_display, &lock_ops, NULL, 0200);

/* There is no exit function: the module lasts as long as the guest. */
static int __init labfaults_init(void)
{
	irq = irq_alloc_desc(0);
	if (irq < 0)
		return irq;
	irq_set_chip_and_handler(irq, &dummy_irq_chip, handle_simple_irq);
	irq_clear_status_flags(irq, IRQ_NOREQUEST);
	return request_irq(irq, spin_hard, 0, "labfaults", NULL);
}
module_init(labfaults_init);

MODULE_DESCRIPTION("Long interrupts and held locks, for the frametrace lab");
MODULE_LICENSE("Dual MIT/GPL");
